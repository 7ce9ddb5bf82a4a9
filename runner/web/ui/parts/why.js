// @ts-check
// Why a chain has not run or finished, now or for a business date.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { chainHref, runHref, setQuery } from "../core/router.js";
import { ago, at, card } from "./blocks.js";
import { badge } from "./status.js";

/**
 * @typedef {object} Reason
 * @property {number} depth
 * @property {string} chain
 * @property {string} what
 * @property {string | null} until
 * @property {string | null} run
 */
/** @typedef {{chain: string, date: string | null, state: string, reasons: Reason[]}} Explanation */

/** @type {Record<string, string>} */
const LOOKS = { waiting: "queued", not_due: "skipped" };

/** @param {Explanation} explanation */
export function whyCard({ chain, date, state, reasons }) {
  const tools = h("input", {
    type: "date",
    "aria-label": "Business date",
    value: date ?? "",
    onchange: (/** @type {{target: HTMLInputElement}} */ { target }) =>
      setQuery({ for: target.value }),
  });
  const title = date ? `For ${date}` : "Now";
  return card(
    { title, note: badge(LOOKS[state] ?? state, sentence(state)), tools },
    h("div.reasons", list(reasons, 0, { chain, date })),
  );
}

/**
 * The reasons of one depth, each with those that explain it.
 * @param {Reason[]} reasons
 * @param {number} depth
 * @param {{chain: string, date: string | null}} subject
 * @returns {unknown}
 */
function list(reasons, depth, subject) {
  const starts = reasons.flatMap((reason, index) => (reason.depth === depth ? [index] : []));
  const items = starts.map((start, index) =>
    h(
      "li",
      line(reasons[start], subject),
      list(reasons.slice(start + 1, starts[index + 1]), depth + 1, subject),
    ),
  );
  return items.length > 0 && h("ul", items);
}

/**
 * @param {Reason} reason
 * @param {{chain: string, date: string | null}} subject
 */
function line({ chain, what, until, run }, subject) {
  const href = run ? runHref(run) : chainHref(chain, { tab: "why", for: subject.date });
  const name = run && what.includes(run) ? run : chain !== subject.chain && chain;
  const position = name ? what.indexOf(name) : -1;
  const words =
    name && position >= 0
      ? [what.slice(0, position), h("a", { href }, name), what.slice(position + name.length)]
      : what;
  return h("p", words, until && [", until ", at(until), " (", ago(until), ")"]);
}
