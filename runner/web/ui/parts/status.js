// Each status has a colour and a shape, so that neither is needed to read the other.

import { h } from "../core/dom.js";
import { dateTime, duration, elapsed, sentence } from "../core/format.js";
import { runHref } from "../core/router.js";
import { icon } from "./icons.js";

const LOOKS = [
  ["good", "good", "success done up closed serving"],
  ["bad", "bad", "failed late timeout lost down open dead unserved"],
  ["busy", "busy", "running"],
  ["busy", "waiting", "due"],
  ["warn", "waiting", "queued waiting not_yet half_open draining standby"],
  ["warn", "held", "paused"],
  ["warn", "warning", "partial at_risk not_run"],
  ["warn", "stopped", "killed"],
  ["quiet", "passed", "skipped ignored disabled"],
];
const LOOK_OF = new Map(
  LOOKS.flatMap(([tone, shape, names]) => names.split(" ").map((name) => [name, { tone, shape }])),
);
const lookOf = (status) => LOOK_OF.get(status) ?? { tone: "quiet", shape: "blank" };

/** A run that succeeded with a reason has left work undone. */
export const statusOf = (run) => (run.status === "success" && run.reason ? "partial" : run.status);

export const runBadge = (run) =>
  badge(statusOf(run), statusOf(run) === "partial" ? "Partial success" : undefined);

/** The class that sets `--tone` and `--tint`. */
export const toneOf = (status) => lookOf(status).tone;

export function badge(status, label = sentence(status)) {
  return h("span.badge", { class: toneOf(status) }, icon(lookOf(status).shape), label);
}

/** The shape alone. */
export function mark(status) {
  const label = sentence(status);
  const props = { class: toneOf(status), role: "img", "aria-label": label, title: label };
  return h("span.mark", props, icon(lookOf(status).shape));
}

/** Runs, given newest first, as bars from old to new. The taller, the longer it took. */
export function historyBars(runs, places) {
  const longest = Math.max(0.001, ...runs.map((run) => elapsed(run) ?? 0));
  const bar = (run) => {
    const took = elapsed(run);
    const when = dateTime(run.started_at ?? run.created_at);
    const facts = [sentence(statusOf(run)), when, took != null && duration(took), run.reason];
    return h("a", {
      key: run.id,
      class: toneOf(statusOf(run)),
      href: runHref(run.id),
      title: facts.filter(Boolean).join(" · "),
      tabindex: -1, // the keyboard reaches the same runs through the chain's page
      style: { height: `${35 + (65 * (took ?? 0)) / longest}%` },
    });
  };
  const blanks = Array.from({ length: places - runs.length }, () => h("span"));
  return h("div.history", { "aria-hidden": true }, blanks, runs.toReversed().map(bar));
}
