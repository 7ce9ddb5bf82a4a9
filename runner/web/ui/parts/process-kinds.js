// @ts-check
// What sets a process apart: `call`, `for_each`, `repeat` and `finally`.

import { number, plural } from "../core/format.js";

/**
 * A process of a chain, or of a run, which has the optional fields.
 * @typedef {object} Process
 * @property {string} id
 * @property {string} executor
 * @property {string | null} call
 * @property {boolean} for_each
 * @property {boolean} repeat
 * @property {boolean} final
 * @property {{process: string, test: string}[]} depends_on
 * @property {{by: string} | null} [done_by_hand]
 * @property {{number: number}[]} [attempts]
 * @property {{total: number, counts: Record<string, number>} | null} [items]
 */

/**
 * Such as `30 items`, `27 of 30 done` or `1 of 30 failed, 27 done`.
 * @param {NonNullable<Process["items"]>} items
 */
export function itemProgress({ total, counts: { success = 0, failed = 0, killed = 0 } }) {
  if (success === total) return plural(total, "item");
  if (!failed && !killed) return `${number(success)} of ${number(total)} done`;
  return `${number(failed + killed)} of ${number(total)} failed, ${number(success)} done`;
}

/**
 * A few words for each thing that is special about a process.
 * @param {Process} process
 */
export function traitsOf({ call, for_each, repeat, final, items, done_by_hand, attempts = [] }) {
  const rounds = attempts.at(-1)?.number ?? 0;
  const traits = [
    done_by_hand && `done by ${done_by_hand.by}`,
    final && "finally",
    for_each && (items ? itemProgress(items) : "for each"),
    call && `calls ${call}`,
    repeat && (rounds > 1 ? plural(rounds, "round") : "repeats"),
  ];
  return traits.filter((trait) => typeof trait === "string");
}

/**
 * The processes, with those of `finally` made to follow all the others, as they do in a run.
 * @param {Process[]} processes
 */
export function withFinallyLast(processes) {
  const body = processes.filter((process) => !process.final);
  const awaited = new Set(body.flatMap((one) => one.depends_on.map(({ process }) => process)));
  const inBody = new Set(body.map(({ id }) => id));
  const ends = body.filter(({ id }) => !awaited.has(id));
  const afterBody = ends.map(({ id }) => ({ process: id, test: "any outcome" }));
  return processes.map((one) => {
    if (!one.final) return one;
    const own = one.depends_on.filter(({ process }) => !inBody.has(process));
    return { ...one, depends_on: own.length ? own : afterBody };
  });
}
