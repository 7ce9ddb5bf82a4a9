// @ts-check
// What a run's page says first: why it ended as it did, what it waits for, and what was not sent.

import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { hrefWith, runHref } from "../core/router.js";
import { ago, at, callout } from "./blocks.js";
import { statusOf, toneOf } from "./status.js";

/** @typedef {{process: string | null, what: string, until: string | null}} Wait */
/** @typedef {{notifier: string, event: string, process: string | null, error: string}} Fault */
/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} status
 * @property {string | null} reason
 * @property {number} count
 * @property {{id: string, status: string}[]} processes
 * @property {Record<string, number>} children
 * @property {Wait[]} waiting
 * @property {{run_id: string, process: string}[] | null} waiting_for
 * @property {Fault[]} notification_faults
 */

const MOST_FAILURES_NAMED = 3;
const MOST_WAITS_NAMED = 5;
/** @type {Record<string, string>} */
const VERDICTS = {
  failed: "This run failed",
  killed: "This run was killed",
  skipped: "This firing was skipped",
  partial: "This run left work undone",
};

/** @param {Run} run */
export function runNotes(run) {
  const isAsked = (/** @type {Wait} */ { process }) =>
    run.waiting_for?.some((one) => one.run_id === run.id && one.process === process);
  const others = run.waiting.filter((wait) => !isAsked(wait));
  return [verdict(run), waits(others), faults(run.notification_faults)];
}

/**
 * A reason, with a link for each run that it names.
 * @param {string} reason
 */
export function linkedReason(reason) {
  const pieces = reason.split(/(?<=\b(?:run|item) )([0-9a-f]{12})\b/);
  return h(
    "p.reason",
    pieces.map((piece, index) => (index % 2 ? h("a", { href: runHref(piece) }, piece) : piece)),
  );
}

/** @param {Run} run */
function verdict(run) {
  const status = statusOf(run);
  if (!run.reason || !VERDICTS[status]) return null;
  const links = run.processes
    .filter((process) => process.status === "failed")
    .slice(0, MOST_FAILURES_NAMED)
    .map(({ id }) => h("a", { href: hrefWith({ process: id }) }, `Output of ${id}`));
  if (run.children.failed) {
    const href = hrefWith({ process: null, status: "failed", before: null });
    links.push(h("a", { href }, plural(run.children.failed, "failed child run")));
  }
  return callout(
    toneOf(status),
    run.count > 1 ? `${plural(run.count, "firing")} were skipped` : VERDICTS[status],
    linkedReason(run.reason),
    links.length > 0 && h("p.links", links),
  );
}

/** @param {Wait[]} waiting */
export function waits(waiting, title = "This run is waiting") {
  const lines = waiting.slice(0, MOST_WAITS_NAMED).map(({ process, what, until }) => {
    const when = until && [" until ", at(until), " (", ago(until), ")"];
    const isInLine = /^waits for (pool|queue) /.test(what);
    const holders = isInLine && [" ", h("a", { href: "#/pools" }, "See who holds it")];
    return h("p", process ? h("code", process) : "It", " ", what, when, holders);
  });
  const more = waiting.length - lines.length;
  if (more) lines.push(h("p", `${plural(more, "more process waits", "more processes wait")}.`));
  return lines.length > 0 && callout("busy", title, lines);
}

/** @param {Fault[]} listed */
function faults(listed) {
  const lines = listed.map(({ notifier, event, process, error }) =>
    h("p.reason", `${event}${process ? ` of ${process}` : ""} to ${notifier}: ${error}`),
  );
  const title = `${plural(listed.length, "notification")} did not go out whole`;
  return lines.length > 0 && callout("warn", title, lines);
}
