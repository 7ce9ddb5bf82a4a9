// Runs, newest first, a page at a time.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, elapsed, number } from "../core/format.js";
import { hrefWith, runHref } from "../core/router.js";
import { ago, at, empty, table, twoLines } from "./blocks.js";
import { button, choices } from "./controls.js";
import { badge } from "./status.js";

const STATUSES = ["running", "queued", "failed", "killed", "skipped", "success"];

export function loadRuns({ status, before }, filters) {
  return get("runs", { status, before, limit: 50, ...filters });
}

export function statusFilter() {
  const options = [{ value: "", label: "All" }, ...STATUSES.map((value) => ({ value }))];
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
    { label: "Status", class: "snug", cell: (run) => badge(run.status) },
    { label: "Run", class: "clip grow", cell: (run) => nameAndReason(run, withChain) },
    { label: "Trigger", class: "clip wide", cell: (run) => h("span.note", run.trigger) },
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
    (next || query.before) &&
      h(
        "footer",
        button("Newest", { href: hrefWith({ before: null }), disabled: !query.before }),
        button("Older", { href: hrefWith({ before: next }), disabled: !next }),
      ),
  ];
}

function nameAndReason({ id, chain, count, reason }, withChain) {
  const name = withChain ? [chain, " ", h("code.note.wide", id)] : h("code", id);
  const repeats = count > 1 && h("span.tag", `×${number(count)}`);
  return twoLines([h("a.row-link", { href: runHref(id) }, name), repeats], reason);
}
