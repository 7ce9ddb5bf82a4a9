// Runs, newest first, a page at a time.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { dateTime, duration, elapsed, number } from "../core/format.js";
import { runHref } from "../core/router.js";
import { ago, at, empty, table, twoLines } from "./blocks.js";
import { choices } from "./controls.js";
import { olderPages } from "./filters.js";
import { runBadge } from "./status.js";

const LATE_MS = 60_000;
const STATUSES = ["running", "queued", "failed", "killed", "skipped", "success"];

export function loadRuns({ status, before }, filters) {
  return get("runs", { status, before, limit: 50, ...filters });
}

/** With `counts` by status, it offers only those that occur. */
export function statusFilter(counts) {
  const each = STATUSES.map((value) => ({ value, count: counts?.[value] }));
  const options = [{ value: "", label: "All" }, ...each.filter((one) => !counts || one.count)];
  return choices("segments", "status", options, { before: null });
}

export function runTable({ runs, next }, query, { withChain = true } = {}) {
  if (!runs.length && !query.before) {
    return query.status
      ? empty("runs", `No ${query.status === "success" ? "successful" : query.status} runs`)
      : empty(
          "runs",
          "Nothing has run yet",
          "Runs show here as they start, and so do firings that were skipped.",
        );
  }
  const columns = [
    { label: "Status", class: "snug", cell: runBadge },
    { label: "Run", class: "clip grow", cell: (run) => nameAndReason(run, withChain) },
    { label: "Trigger", class: "clip wide", cell: startedBy },
    { label: "Started", class: "snug wide", cell: (run) => at(run.started_at ?? run.created_at) },
    {
      label: "When",
      class: "snug note when",
      cell: (run) => ago(run.started_at ?? run.created_at),
    },
    { label: "Took", class: "snug number wide", cell: (run) => duration(elapsed(run)) },
  ];
  return [
    table(columns, runs, (run) => run.id),
    olderPages(query.before, next),
  ];
}

const startedBy = ({ trigger, started_by }) =>
  h("span.note", started_by ? `${trigger}, by ${started_by}` : trigger);

/** What tells a run from its siblings: its item, or the date that it stands for. */
function subjectOf({ item, scheduled_at, created_at }) {
  const isLate = new Date(created_at) - new Date(scheduled_at) > LATE_MS;
  return item ?? (isLate && `for ${dateTime(scheduled_at)}`);
}

function nameAndReason(run, withChain) {
  const { id, chain, count, reason } = run;
  const subject = subjectOf(run);
  const name = withChain ? [chain, " ", h("code.note.wide", id)] : h("code", id);
  const repeats = count > 1 && h("span.tag", `×${number(count)}`);
  const link = h("a.row-link", { href: runHref(id) }, name);
  return twoLines([link, repeats, subject && h("span.tag", { title: subject }, subject)], reason);
}
