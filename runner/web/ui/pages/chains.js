// Every chain with its state, next run and recent history.

import { h } from "../core/dom.js";
import { dateTime, duration, elapsed, number } from "../core/format.js";
import { chainHref, runHref } from "../core/router.js";
import { pauseButton, startButton } from "../parts/actions.js";
import { ago, rowTitle, twoLines } from "../parts/blocks.js";
import { listingPage } from "../parts/listing.js";
import { pauseAllButtons } from "../parts/pausing.js";
import { badge, historyBars, mark, statusOf } from "../parts/status.js";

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
  return listingPage({
    kind: "chain",
    title: "Chains",
    columns: COLUMNS,
    states: ["failed", "running", "queued", "paused"],
    firstStep: "Write one in plan.json, and it shows here when you save. Or make one here.",
    filters: { monitors: false, history: HISTORY },
    tools: ({ found, counts }) => found > 0 && pauseAllButtons(counts.paused > 0),
  });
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
    mark(statusOf(run)),
    ago(run.ended_at ?? run.created_at),
  );
  return twoLines(link, run.reason ?? `took ${duration(elapsed(run))}`);
}

function nextRun({ next_run, paused, paused_until, triggers, after, called_by }) {
  const causes = [
    ...triggers.map((trigger) => trigger.description),
    ...after.map((id) => `after ${id}`),
    ...called_by.map((id) => `called by ${id}`),
  ];
  const otherwise = paused ? "Paused" : causes.length ? "When triggered" : "By hand";
  if (paused_until) return twoLines(h("span.note", "Paused"), `until ${dateTime(paused_until)}`);
  const down = triggers.find((trigger) => trigger.problem);
  if (down) return twoLines(badge("down", "Source down"), down.problem);
  return twoLines(next_run ? ago(next_run) : h("span.note", otherwise), causes.join(", "));
}
