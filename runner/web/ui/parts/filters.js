// @ts-check
// Filtering and paging a list that goes by a cursor, `before`, which a new filter resets.

import { h } from "../core/dom.js";
import { currentRoute, hrefWith, setQuery } from "../core/router.js";
import { button } from "./controls.js";

/**
 * A field that sets one key of the address's query when it is left, or on Enter.
 * @param {string} label
 * @param {string} key
 * @param {string[]} suggestions
 */
export function filterField(label, key, suggestions = []) {
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => setQuery({ [key]: target.value.trim(), before: null });
  const [list, value] = [`suggested-${key}`, currentRoute().query[key] ?? ""];
  const options = suggestions.map((one) => h("option", one));
  return [
    h("input.filter", { "aria-label": label, placeholder: label, list, value, onchange }),
    h("datalist", { id: list }, options),
  ];
}

/**
 * @param {string | undefined} before
 * @param {string | number | null} next
 */
export function olderPages(before, next) {
  if (!next && !before) return null;
  return h(
    "footer",
    button("Newest", { href: hrefWith({ before: null }), disabled: !before }),
    button("Older", { href: hrefWith({ before: next }), disabled: !next }),
  );
}
