// What pages are laid out with.

import { h } from "../core/dom.js";
import { dateTime, NOTHING, relative } from "../core/format.js";
import { icon } from "./icons.js";

/** `trail` is a list of `[label, href]` that leads to this page. */
export function heading({ title, trail, status, about, actions }) {
  const step = ([label, href]) => [h("a", { href }, label), icon("right")];
  return h(
    "header.heading",
    trail && h("nav.trail", { "aria-label": "Breadcrumb" }, trail.map(step)),
    h(
      "div.heading-text",
      h("div.heading-title", h("h1", title), status),
      about ? h("p", about) : null,
    ),
    h("div.actions", actions),
  );
}

export function card({ title, note, tools }, ...content) {
  return h(
    "section.card",
    { "aria-label": title },
    title && h("header", h("h2", title), h("span.note", note), h("div.actions", tools)),
    content,
  );
}

/** An object from label to value. Those with no value are left out. */
export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value != null && value !== false);
  const fact = ([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value));
  return h("dl.facts", known.map(fact));
}

/** Each column is `{label, cell(row), class}`. Narrow screens drop those of class `wide`. */
export function table(columns, rows, keyOf) {
  const head = (column) => h("th", { class: column.class, scope: "col" }, column.label);
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map((column) => h("td", { class: column.class }, column.cell(row))),
    );
  return h(
    "div.scroller",
    h("table", h("thead", h("tr", columns.map(head))), h("tbody", rows.map(line))),
  );
}

/** A row's name, which `j` and `k` step through, with a line of detail below. */
export function rowTitle(label, href, detail) {
  return twoLines(h("a.row-link", { href, title: label }, label), detail);
}

export function twoLines(first, second) {
  const title = typeof second === "string" ? second : null;
  return h("div.lines", h("div", first), second ? h("div.note", { title }, second) : null);
}

export function empty(iconName, title, ...explanation) {
  return h(
    "div.empty",
    icon(iconName),
    h("h3", title),
    explanation.map((line) => line && h("p", line)),
  );
}

const CALLOUT_ICONS = { bad: "warning", warn: "warning", quiet: "info", busy: "info" };

export function callout(tone, title, ...content) {
  return h(
    "div.callout",
    { class: tone, role: tone === "bad" ? "alert" : "status" },
    icon(CALLOUT_ICONS[tone]),
    h("div", h("strong", title), content),
  );
}

export const ago = (instant) => time(instant, relative, dateTime);
export const at = (instant) => time(instant, dateTime, String);

function time(instant, label, hint) {
  if (!instant) return h("span.note", NOTHING);
  // Inside an alert, a screen reader would otherwise announce every tick.
  return h("time", { datetime: instant, title: hint(instant), "aria-live": "off" }, label(instant));
}
