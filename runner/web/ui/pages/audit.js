// @ts-check
// The audit trail: who changed what, and who signed in.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { hrefWith, runHref } from "../core/router.js";
import { at, card, empty, heading, table, twoLines } from "../parts/blocks.js";
import { filterField, olderPages } from "../parts/filters.js";

/** @typedef {{who?: string, chain?: string, run?: string, before?: string}} Query */
/**
 * @typedef {object} Entry
 * @property {string} at
 * @property {string} who
 * @property {string} action
 * @property {string | null} chain
 * @property {string | null} run
 * @property {string | null} note
 */

/**
 * @param {"who" | "chain"} key
 * @param {string | null} value
 */
const only = (key, value) => value && h("a", { href: hrefWith({ [key]: value, before: null }) }, value);

/** @type {{label: string, class: string, cell: (entry: Entry) => unknown}[]} */
const COLUMNS = [
  { label: "When", class: "snug", cell: (entry) => at(entry.at) },
  { label: "Who", class: "clip", cell: ({ who }) => only("who", who) },
  { label: "What", class: "grow", cell: ({ action, note }) => twoLines(sentence(action), note) },
  { label: "Chain", class: "clip roomy wide", cell: ({ chain }) => only("chain", chain) },
  {
    label: "Run",
    class: "snug wide",
    cell: ({ run }) => run && h("a.code", { href: runHref(run) }, run),
  },
];

export function auditPage() {
  /** @param {Query} query */
  const load = ({ who, chain, run, before }) => get("audit", { who, chain, run, before, limit: 50 });
  /** @param {{process: string | null}} event */
  const follows = (event) => !event.process;
  return { title: "Audit", load, view, follows };
}

/**
 * @param {{entries: Entry[], next: string | number | null}} page
 * @param {Query} query
 */
function view({ entries, next }, query) {
  const keys = new Map(entries.map((entry, index) => [entry, String(index)]));
  return [
    heading({ title: "Audit", about: "Each change and each sign-in, newest first." }),
    h(
      "div.toolbar",
      filterField("Only this person", "who"),
      filterField("Only this chain", "chain"),
      filterField("Only this run", "run"),
    ),
    card(
      {},
      entries.length
        ? table(COLUMNS, entries, (entry) => keys.get(entry) ?? "")
        : empty("audit", "No entry matches"),
      olderPages(query.before, next),
    ),
  ];
}
