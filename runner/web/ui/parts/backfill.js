// @ts-check
// The "Backfill" dialog, which says what became of each instant of the range.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, plural } from "../core/format.js";
import { path } from "../core/router.js";
import { callout } from "./blocks.js";
import { checkbox, field } from "./controls.js";
import { openDialog, STAY_OPEN, toast } from "./dialog.js";

const LEFT_OUT = {
  already_ran: "had a run already",
  beyond_history: "older than the history, so they may have had a run",
  blocked: "blocked by a calendar",
  ignored: "turned down by the trigger's when",
};

/** @typedef {keyof typeof LEFT_OUT} Cause */
/** @typedef {Record<Cause | "queued", number> & {stopped_at: string | null}} Outcome */

/**
 * @param {string} id
 * @param {string} zone That of the chain's schedule.
 */
export function openBackfillDialog(id, zone) {
  /** @type {Outcome | null} */
  let outcome = null;
  /** @type {string | undefined} */
  let from;

  const body = () => [
    h("p", `Queues a run for each time that the schedule was due, in ${zone}.`),
    h(
      "div.fields",
      field("From", { name: "from", type: "datetime-local", step: "any", required: true, value: from }),
      field("Until, but not including", { name: "to", type: "datetime-local", required: true }),
    ),
    checkbox("Also repeat what has run", { name: "again" }),
    checkbox("Also run what is older than the history", { name: "beyond_history" }),
    outcome && summary(outcome),
  ];

  /** @param {Record<string, string>} form */
  async function submit({ again, beyond_history, ...range }) {
    const choices = { again: Boolean(again), beyond_history: Boolean(beyond_history) };
    /** @type {Outcome} */
    const answer = await post(path`chains/${id}/backfill`, { ...range, ...choices });
    if (answer.queued && !answer.stopped_at && !leftOut(answer).length) {
      return toast("good", queued(answer));
    }
    [outcome, from] = [answer, answer.stopped_at?.slice(0, 19) ?? range.from];
    return STAY_OPEN;
  }

  openDialog({ title: `Backfill ${id}`, body, action: "Queue runs", submit });
}

/** @param {Outcome} outcome */
const queued = (outcome) => `${plural(outcome.queued, "run")} queued`;

/** @param {Outcome} outcome */
function leftOut(outcome) {
  const causes = /** @type {Cause[]} */ (Object.keys(LEFT_OUT));
  return causes
    .filter((cause) => outcome[cause])
    .map((cause) => h("p", `${number(outcome[cause])} left out: ${LEFT_OUT[cause]}`));
}

/** @param {Outcome} outcome */
function summary(outcome) {
  const lines = leftOut(outcome);
  const goOn = outcome.stopped_at?.slice(0, 19).replace("T", " ");
  if (goOn) lines.push(h("p", `The backlog is full. When it has drained, go on from ${goOn}.`));
  return callout("warn", queued(outcome), lines.length ? lines : h("p", "Nothing was due."));
}
