// When each attempt of a run's processes began and ended.

import { h } from "../core/dom.js";
import { clock, duration, elapsed, longestId, sentence } from "../core/format.js";
import { traitsOf } from "./process-kinds.js";
import { mark, toneOf } from "./status.js";

const MOST_TICKS = 6;
const TICK_SECONDS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200, 21_600, 43_200, 86_400,
];

const secondsOf = (instant) => (instant ? new Date(instant) : Date.now()) / 1000;

/** `processes` are those of the run to show. The axis is always the whole run's. */
export function timeline(run, processes, hrefOf, selected) {
  const origin = startOf(run);
  const span = Math.max(0.001, secondsOf(run.ended_at) - origin);
  const share = (seconds) => `${Math.min(100, Math.max(0, (100 * seconds) / span))}%`;
  const step =
    TICK_SECONDS.find((size) => span / size <= MOST_TICKS) ??
    86_400 * Math.ceil(span / 86_400 / MOST_TICKS);
  const ticks = Array.from({ length: Math.ceil((span * 0.95) / step) }, (_, index) => index * step);

  const bar = (attempt) => {
    const start = secondsOf(attempt.started_at);
    return h("span.bar", {
      class: toneOf(attempt.status),
      title: `${sentence(attempt.status)} · ${clock(attempt.started_at)} · ${duration(elapsed(attempt))}`,
      style: { left: share(start - origin), width: share(secondsOf(attempt.ended_at) - start) },
    });
  };
  const row = (process) => {
    const { id, name, status, attempts } = process;
    const started = attempts.filter((attempt) => attempt.started_at);
    const took = started.reduce((sum, attempt) => sum + elapsed(attempt), 0);
    return h(
      "li",
      { key: id },
      h(
        "a.row-link",
        { href: hrefOf(id), "aria-current": id === selected },
        h(
          "span.process",
          { title: name === id ? id : `${id}: ${name}` },
          mark(status),
          h("span.tail", h("bdi", id)),
          attempts.length > 1 && !process.repeat && h("span.tag", `×${attempts.length}`),
          traitsOf(process).map((trait) => h("span.tag", { title: trait }, trait)),
        ),
        h("span.track", started.map(bar)),
        h("span.note", started.length ? duration(took) : sentence(status)),
      ),
    );
  };

  const labels = processes.map((one) => ({ id: [one.id, ...traitsOf(one)].join("   ") }));
  const tick = (seconds) =>
    h(
      "span",
      { style: { left: share(seconds) } },
      seconds ? duration(seconds) : clock(origin * 1000),
    );
  return h(
    "div.timeline",
    { style: { "--tick": share(step), "--id": longestId(labels) } },
    h("div.axis", { "aria-hidden": true }, h("span"), h("span.ticks", ticks.map(tick))),
    h("ol", processes.map(row)),
  );
}

// A resumed run has attempts from before its latest start.
function startOf(run) {
  const firsts = run.processes.map((process) => secondsOf(process.attempts[0]?.started_at));
  return firsts.reduce((earliest, one) => Math.min(earliest, one), secondsOf(run.started_at));
}
