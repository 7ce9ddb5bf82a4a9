// @ts-check
// Each pool and named queue, with who holds it and who waits for it.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { runHref } from "../core/router.js";
import { card, empty, heading, rowTitle, table } from "../parts/blocks.js";
import { badge } from "../parts/status.js";

/** @typedef {{run_id: string, chain: string, process: string | null, weight: number}} User */
/** @typedef {User & {holds: boolean}} Row */
/**
 * @typedef {object} Pool
 * @property {string} name
 * @property {keyof typeof KINDS} kind
 * @property {number} size
 * @property {number} used
 * @property {number} waiting
 * @property {User[]} holders
 * @property {User[]} waiters
 */

const KINDS = { pool: "", queue: "a queue of runs", "process-queue": "a queue of processes" };

/** @type {{label: string, class: string, cell: (row: Row) => unknown}[]} */
const COLUMNS = [
  {
    label: "State",
    class: "snug",
    cell: ({ holds }) => (holds ? badge("running", "Holds") : badge("queued", "Waits")),
  },
  {
    label: "Run",
    class: "clip grow",
    cell: ({ run_id, chain, process }) =>
      rowTitle(`${chain} ${run_id}`, runHref(run_id, { process }), process),
  },
  { label: "Weight", class: "snug number", cell: ({ weight }) => number(weight) },
];

export function poolsPage() {
  return { title: "Pools", load: () => get("pools"), view, follows: () => true };
}

/** @param {{pools: Pool[]}} data */
function view({ pools }) {
  const advice = "List one under pools in the config, and name it on a process or a chain.";
  return [
    heading({ title: "Pools", about: "What limits the work that runs at once, across chains." }),
    pools.length ? pools.map(poolCard) : card({}, empty("pools", "No pool is in use", advice)),
  ];
}

/** @param {Pool} pool */
function poolCard({ name, kind, size, used, waiting, holders, waiters }) {
  const rows = [
    ...holders.map((user) => ({ ...user, holds: true })),
    ...waiters.map((user) => ({ ...user, holds: false })),
  ];
  const facts = [
    KINDS[kind],
    `${number(used)} of ${number(size)} in use`,
    waiting && `${number(waiting)} waiting`,
  ];
  const more = waiting - waiters.length;
  return card(
    { title: name, note: facts.filter(Boolean).join(" · ") },
    rows.length > 0 && table(COLUMNS, rows, (row) => row.run_id + row.process),
    more > 0 && h("footer", h("span.note", `${number(more)} more are in line.`)),
  );
}
