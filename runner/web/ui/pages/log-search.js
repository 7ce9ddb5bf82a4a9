// @ts-check
// Searching the logs of all runs.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { runHref, setQuery } from "../core/router.js";
import { at, card, empty, heading, rowTitle, table } from "../parts/blocks.js";
import { choices, searchField } from "../parts/controls.js";

/** @typedef {{run_id: string, chain: string, process: string, at: string, line: string}} Match */
/** @typedef {{grep?: string, chain?: string, since?: string}} Query */
/** @typedef {{matches: Match[], has_more: boolean}} Found */

const LIMIT = 200;
const PERIODS = [
  { value: "", label: "Any time" },
  { value: "1h", label: "Last hour" },
  { value: "1d", label: "Last day" },
  { value: "7d", label: "Last week" },
];

export function logSearchPage() {
  /** @param {Query} query */
  async function load({ grep, chain, since }) {
    return grep ? get("logs", { grep, chain, since, ignore_case: true, limit: LIMIT }) : null;
  }
  return { title: "Logs", load, view };
}

/**
 * @param {Found | null} found
 * @param {Query} query
 */
function view(found, { grep = "", chain = "" }) {
  /** @param {string} key */
  const setter =
    (key) =>
    (/** @type {{target: HTMLInputElement}} */ { target }) =>
      setQuery({ [key]: target.value.trim() });
  return [
    heading({ title: "Logs", about: "What the processes of all runs have printed." }),
    h(
      "div.toolbar",
      searchField("Search the logs", { value: grep, onchange: setter("grep") }),
      h("input.chain-filter", {
        "aria-label": "Only this chain",
        placeholder: "Only this chain",
        value: chain,
        onchange: setter("chain"),
      }),
      choices("segments", "since", PERIODS),
    ),
    card({}, results(found, grep)),
  ];
}

/**
 * @param {Found | null} found
 * @param {string} text
 */
function results(found, text) {
  if (!found) return empty("search", "Type a text and press Enter", "Capitals make no difference.");
  if (!found.matches.length) return empty("search", "No line holds this text");
  /** @type {{label: string, class: string, cell: (match: Match) => unknown}[]} */
  const columns = [
    { label: "Line", class: "grow", cell: ({ line }) => h("code.found", marked(line, text)) },
    {
      label: "Run",
      class: "snug",
      cell: ({ run_id, chain, process }) =>
        rowTitle(chain, runHref(run_id, { process }), `${process} · ${run_id}`),
    },
    { label: "When", class: "snug wide", cell: (match) => at(match.at) },
  ];
  const count = plural(found.matches.length, "line");
  const note = found.has_more ? `The newest ${count}. Narrow the search to see others.` : count;
  return [
    table(columns, found.matches, (match) => String(found.matches.indexOf(match))),
    h("footer", h("span.note", note)),
  ];
}

/**
 * @param {string} line
 * @param {string} text
 */
function marked(line, text) {
  const start = line.toLowerCase().indexOf(text.toLowerCase());
  const end = start + text.length;
  if (start < 0) return line;
  return [line.slice(0, start), h("mark", line.slice(start, end)), line.slice(end)];
}
