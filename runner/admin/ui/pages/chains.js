// Every chain with its state, next run and recent history.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, elapsed, number } from "../core/format.js";
import { chainHref, runHref } from "../core/router.js";
import { pauseButton, startButton } from "../parts/actions.js";
import { ago, card, empty, heading, rowTitle, table, twoLines } from "../parts/blocks.js";
import { offsetOf, pager, searchBox, stateFilter, writeButton } from "../parts/controls.js";
import { disabledTable, loadDisabled } from "../parts/disabled.js";
import { badge, historyBars, mark } from "../parts/status.js";

const PAGE_SIZE = 50;
const HISTORY = 14;

const COLUMNS = [
  {
    label: "Chain",
    class: "clip grow",
    cell: (chain) => rowTitle(chain.id, chainHref(chain.id), aboutOf(chain)),
  },
  { label: "State", class: "snug", cell: state },
  { label: "Recent runs", class: "snug wide", cell: (chain) => historyBars(chain.recent, HISTORY) },
  { label: "Last run", class: "clip roomy", cell: (chain) => lastRun(chain.last_run) },
  { label: "Next run", class: "clip wide", cell: nextRun },
  {
    label: "",
    class: "snug wide",
    cell: ({ id, paused }) =>
      h("div.actions", startButton(id, "bare"), pauseButton(id, paused, "bare")),
  },
];

export function chainsPage() {
  return { title: "Chains", load, view, follows: (event) => !event.process };
}

async function load(query) {
  const { search, state } = query;
  const filters = { search, monitors: false, history: HISTORY };
  if (state !== "disabled")
    return get("chains", { ...filters, state, offset: offsetOf(query), limit: PAGE_SIZE });
  return {
    ...(await get("chains", { ...filters, limit: 1 })),
    disabled: await loadDisabled("chain", search),
  };
}

function view({ chains, counts, total, disabled }, query) {
  const add = writeButton("New chain", { icon: "plus", look: "primary", href: "#/new/chain" });
  const nothing =
    query.search || query.state
      ? empty("search", "No chain matches", "Try other words, or another state.")
      : empty(
          "chains",
          "No chains yet",
          "Write one in plan.json, and it shows here when you save. Or make one here.",
        );
  return [
    heading({ title: "Chains", actions: add }),
    h(
      "div.toolbar",
      stateFilter(counts, ["failed", "running", "queued", "paused"], { value: "disabled" }),
      searchBox("Search chains"),
    ),
    card(
      {},
      disabled
        ? disabledTable("chain", disabled)
        : [
            total ? table(COLUMNS, chains, (chain) => chain.id) : nothing,
            pager(offsetOf(query), PAGE_SIZE, total),
          ],
    ),
  ];
}

function aboutOf({ id, name, description }) {
  return description || (name !== id && name);
}

function state({ state: name, running, queued }) {
  const counts = [
    running > (name === "running" ? 1 : 0) && `${number(running)} running`,
    queued > 0 && `${number(queued)} queued`,
  ];
  return twoLines(badge(name), counts.filter(Boolean).join(", "));
}

function lastRun(run) {
  if (!run) return h("span.note", "Never");
  const link = h(
    "a.with-mark",
    { href: runHref(run.id) },
    mark(run.status),
    ago(run.ended_at ?? run.created_at),
  );
  return twoLines(link, run.reason ?? `took ${duration(elapsed(run))}`);
}

function nextRun({ next_run, paused, triggers, after }) {
  const causes = [
    ...triggers.map((trigger) => trigger.description),
    ...after.map((id) => `after ${id}`),
  ];
  const otherwise = paused ? "Paused" : causes.length ? "When triggered" : "By hand";
  return twoLines(next_run ? ago(next_run) : h("span.note", otherwise), causes.join(", "));
}
