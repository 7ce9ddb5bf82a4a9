// @ts-check
// One business date: each chain that is due, what it waits for, and when it should end.

import { get } from "../core/api.js";
import { addDays, spell } from "../core/dates.js";
import { h } from "../core/dom.js";
import { dateTime, plural, sentence } from "../core/format.js";
import { chainHref, hrefWith, runHref, setQuery } from "../core/router.js";
import { at, card, empty, heading, rowTitle, table } from "../parts/blocks.js";
import { button, offsetOf, pager, searchBox, stateFilter } from "../parts/controls.js";
import { graph } from "../parts/graph.js";
import { badge } from "../parts/status.js";

/**
 * @typedef {object} Entry
 * @property {string} chain
 * @property {string} state
 * @property {string | null} reason
 * @property {string[]} after
 * @property {string | null} run_id
 * @property {string} due_at
 * @property {string} deadline
 * @property {string} expected_at
 * @property {string} ended_at
 */
/** @typedef {{date: string, expected_at: string | null, chains: Entry[]}} Board */
/** @typedef {Record<string, string | undefined>} Query */

/** What needs attention comes first. */
const STATES = ["failed", "late", "at_risk", "not_run", "running", "waiting", "due", "done"];
const PAGE_SIZE = 50;
const MOST_IN_GRAPH = 150;
const MOST_NAMED = 3;
const DATE_INPUT = {
  type: "date",
  min: "1971-01-01",
  "aria-label": "Date",
  style: { width: "10rem" },
};

export function boardPage() {
  /** @type {{query: Query, board: Board} | null} */
  let last = null;

  /** @param {Query} query */
  async function load(query) {
    const hasChanged = JSON.stringify(query) !== JSON.stringify(last?.query);
    const kept = hasChanged && last?.query.for === query.for && last?.board; // only a filter has
    last = { query, board: kept || (await get("board", { for: query.for })) };
    return arranged(last.board, query);
  }

  function follows() {
    last = null;
    return true;
  }

  return { title: "Board", load, view, follows };
}

/**
 * All that does not change with the clock is worked out here, as a page is drawn each second.
 * @param {Board} board
 * @param {Query} query
 */
function arranged(board, query) {
  const search = (query.search ?? "").trim().toLowerCase();
  const found = board.chains.filter(({ chain }) => chain.toLowerCase().includes(search));
  const byState = Map.groupBy(found, ({ state }) => state);
  const counts = Object.fromEntries([...byState].map(([state, some]) => [state, some.length]));
  const rows = STATES.filter((state) => !query.state || state === query.state)
    .map((state) => (byState.get(state) ?? []).toSorted(byDueTime))
    .flat();
  return { board, counts, rows, nodes: nodesAround(rows, board.chains) };
}

/** @type {(one: Entry, other: Entry) => number} */
const byDueTime = (one, other) => Date.parse(one.due_at) - Date.parse(other.due_at) || 0;

/**
 * The chains that have a link to or from one of `rows`, as the graph takes them.
 * @param {Entry[]} rows
 * @param {Entry[]} all
 */
function nodesAround(rows, all) {
  const listed = new Set(rows.map(({ chain }) => chain));
  const links = all.flatMap(({ chain, after }) => after.map((other) => [chain, other]));
  const linked = new Set(links.filter((ends) => ends.some((end) => listed.has(end))).flat());
  return all
    .filter(({ chain }) => linked.has(chain))
    .map(({ chain, state, after }) => ({
      id: chain,
      name: chain,
      status: state,
      executor: sentence(state),
      depends_on: after.map((other) => ({ process: other, test: "$end" })),
    }));
}

/**
 * @param {ReturnType<typeof arranged>} data
 * @param {Query} query
 */
function view({ board, counts, rows, nodes }, query) {
  const offset = offsetOf(query);
  const hrefOf = hrefsIn(board);
  const present = STATES.filter((state) => counts[state] || state === query.state);
  const nothing = board.chains.length
    ? empty("search", "No chain matches")
    : empty("forecast", "No chain is due on this date");
  return [
    heading({ title: "Board", about: summary(board), actions: datePicker(board.date) }),
    h("div.toolbar", stateFilter({ counts }, present), searchBox("Search chains")),
    nodes.length > 0 && dependencies(nodes, hrefOf),
    card(
      {},
      rows.length
        ? table(columns(board, hrefOf), rows.slice(offset, offset + PAGE_SIZE), (row) => row.chain)
        : nothing,
      pager(offset, PAGE_SIZE, rows.length),
    ),
  ];
}

/**
 * A chain leads to its run, or to why it has none.
 * @param {Board} board
 */
function hrefsIn({ date, chains }) {
  return (/** @type {string} */ id) => {
    const run = chains.find(({ chain }) => chain === id)?.run_id;
    return run ? runHref(run) : chainHref(id, { tab: "why", for: date });
  };
}

/** @param {Board} board */
function summary({ date, expected_at, chains }) {
  const done = chains.filter(({ state }) => state === "done").length;
  const progress = chains.length > 0 && `${done} of ${plural(chains.length, "chain")} done`;
  const finish = expected_at && `all should end by ${dateTime(expected_at)}`;
  return [spell(date, { dateStyle: "full" }), progress, finish].filter(Boolean).join(" · ");
}

/** @param {string} date */
function datePicker(date) {
  const hrefOf = (/** @type {string | null} */ other) => hrefWith({ for: other, offset: null });
  /** @type {(label: string, icon: string, days: number) => unknown} */
  const step = (label, icon, days) =>
    button(label, { icon, look: "bare", href: hrefOf(addDays(date, days)) });
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => target.validity.valid && setQuery({ for: target.value });
  return [
    step("Previous day", "left", -1),
    h("input", { ...DATE_INPUT, value: date, onchange }),
    step("Next day", "right", 1),
    button("Today", { href: hrefOf(null) }),
  ];
}

/**
 * @param {ReturnType<typeof nodesAround>} nodes
 * @param {(id: string) => string} hrefOf
 */
function dependencies(nodes, hrefOf) {
  const title = "Dependencies";
  if (nodes.length <= MOST_IN_GRAPH) return card({ title }, graph(nodes, hrefOf));
  return card({ title, note: `${plural(nodes.length, "chain")}: search or filter to draw fewer` });
}

/**
 * @param {Board} board
 * @param {(id: string) => string} hrefOf
 * @returns {{label: string, class: string, cell: (row: Entry) => unknown}[]}
 */
function columns({ date }, hrefOf) {
  /** @param {Entry} entry */
  const why = ({ chain, state }) =>
    state !== "done" &&
    h("a", { href: chainHref(chain, { tab: "why", for: date }), title: `Why: ${chain}` }, "Why");
  /** @param {Entry} entry */
  const following = ({ after }) =>
    after.slice(0, MOST_NAMED).join(", ") + (after.length > MOST_NAMED ? ", …" : "");
  return [
    { label: "State", class: "snug", cell: ({ state }) => badge(state) },
    {
      label: "Chain",
      class: "clip grow",
      cell: ({ chain, reason }) => rowTitle(chain, hrefOf(chain), reason),
    },
    { label: "After", class: "clip wide", cell: following },
    { label: "Due", class: "snug wide", cell: ({ due_at }) => at(due_at) },
    { label: "Deadline", class: "snug wide", cell: ({ deadline }) => at(deadline) },
    {
      label: "Finish",
      class: "snug",
      cell: ({ ended_at, expected_at }) =>
        expected_at ? ["about ", at(expected_at)] : at(ended_at),
    },
    { label: "", class: "snug wide", cell: why },
  ];
}
