// @ts-check
// How long a chain's recent runs took.

import { duration, plural } from "../core/format.js";
import { card } from "./blocks.js";
import { latencyPlot } from "./latency.js";

/** @typedef {{id: string, status: string, started_at: string, seconds: number | null}} Run */

export const RUNS_PLOTTED = 100;

/** @param {Run[]} runs newest first */
export function durationsCard(runs) {
  const ended = runs
    .filter((run) => run.seconds != null)
    .toSorted((one, other) => Date.parse(other.started_at) - Date.parse(one.started_at));
  if (ended.length < 2) return null;
  const points = ended.map(({ id, status, started_at, seconds }) => ({
    run_id: id,
    at: started_at,
    ok: status === "success",
    latency_ms: 1000 * Number(seconds),
    code: status !== "success" && status,
  }));
  const sorted = ended.map((run) => Number(run.seconds)).sort((one, other) => one - other);
  const count = plural(ended.length, "run");
  const note = `the last ${count}; the median is ${duration(sorted[sorted.length >> 1])}`;
  return card({ title: "Durations", note }, latencyPlot(points, `Durations of ${count}`));
}
