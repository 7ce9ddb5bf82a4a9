// Buttons, filters and fields. A filter keeps its state in the address.

import { h } from "../core/dom.js";
import { number, sentence } from "../core/format.js";
import { may } from "../core/rights.js";
import { currentRoute, hrefWith, setQuery } from "../core/router.js";
import { icon } from "./icons.js";
import { toneOf } from "./status.js";

/** `look` is any of `primary`, `danger` and `bare`; a bare button shows only its icon. */
export function button(label, { icon: iconName, look = "", ...props }) {
  const isBare = look.includes("bare");
  const named = isBare && { "aria-label": label, title: label };
  const isLink = props.href && !props.disabled;
  return h(
    isLink ? "a.button" : "button.button",
    { type: isLink ? null : "button", class: look, ...named, ...props },
    iconName && icon(iconName),
    !isBare && label,
  );
}

/** A button that changes something, for which the token `needs` a level of access. */
export function writeButton(label, { needs = "operate", ...props }) {
  const locked = !may(needs) && { disabled: true, title: `This needs ${needs} access` };
  // The second click of a double click may land on what the first has put in the button's place.
  const onclick = (event) => {
    if (event.detail < 2) props.onclick?.(event);
    else event.preventDefault();
  };
  return button(label, { ...props, onclick, ...locked });
}

/** The field that `/` goes to. */
export function searchField(label, props) {
  return h(
    "label.search",
    icon("search"),
    h("input", { type: "search", "aria-label": label, placeholder: label, ...props }),
    h("kbd", { "aria-hidden": true }, "/"),
  );
}

export function searchBox(label, resets = { offset: null }) {
  return searchField(label, {
    value: currentRoute().query.search ?? "",
    oninput: (event) => setQuery({ search: event.target.value, ...resets }),
  });
}

/** Links that set one key of the query. Each choice is `{value, label, count}`; "" is the default. */
export function choices(look, key, options, resets = {}) {
  const chosen = currentRoute().query[key] ?? "";
  const link = ({ value, label = sentence(value), count }) =>
    h(
      "a",
      { key: value, href: hrefWith({ [key]: value, ...resets }), "aria-current": value === chosen },
      label,
      count != null && h("span.count", { class: count > 0 && toneOf(value) }, number(count)),
    );
  return h("nav", { class: look, "aria-label": sentence(key) }, options.map(link));
}

/** "All", then each state with how many are in it. */
export function stateFilter({ counts, found }, states, ...more) {
  const all = found ?? Object.values(counts).reduce((sum, count) => sum + count, 0);
  const each = states.map((value) => ({ value, count: counts[value] ?? 0 }));
  return choices("segments", "state", [{ value: "", label: "All", count: all }, ...each, ...more], {
    offset: null,
  });
}

export const offsetOf = (query) => Math.max(0, Number.parseInt(query.offset, 10) || 0);

export function pager(offset, size, total) {
  if (offset === 0 && total <= size) return null;
  const step = (label, iconName, to, disabled) =>
    button(label, {
      icon: iconName,
      look: "bare",
      disabled,
      onclick: () => setQuery({ offset: to || null }),
    });
  const last = Math.min(offset + size, total);
  return h(
    "footer",
    h("span.note", `${number(Math.min(offset + 1, last))}–${number(last)} of ${number(total)}`),
    step("Previous page", "left", Math.max(0, Math.min(offset, total) - size), offset === 0),
    step("Next page", "right", offset + size, last === total),
  );
}

/** A labelled input, textarea or select, with a hint or what is wrong with it below. */
export function field(label, { tag = "input", options, hint, errors = [], span, ...props }) {
  const id = `field-${props.name}`;
  const described = { id: id, "aria-describedby": `${id}-note`, "aria-invalid": errors.length > 0 };
  return h(
    "div.field",
    { key: props.name, class: span && "span" },
    h("label", { for: id }, label),
    h(
      tag,
      { spellcheck: "false", autocomplete: "off", ...described, ...props },
      options?.map(([value, text]) => h("option", { value }, text)),
    ),
    h(
      "div",
      { id: `${id}-note` },
      errors.length ? errors.map((error) => h("p.error", error)) : hint && h("p.note", hint),
    ),
  );
}

export function checkbox(label, props) {
  return h("label.checkbox", h("input", { type: "checkbox", ...props }), label);
}
