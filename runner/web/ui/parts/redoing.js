// @ts-check
// Going on with a run that has ended, or running it anew.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, path, runHref } from "../core/router.js";
import { checkbox, field, writeButton } from "./controls.js";
import { confirmFirst, openDialog, report } from "./dialog.js";

/** @typedef {{id: string, chain: string, is_outdated: boolean}} Run */

/** @param {Run} run */
export function resumeButton(run) {
  const onclick = () =>
    run.is_outdated
      ? openResumeDialog(run, `Resume this run of ${run.chain}?`, "Resume run", [])
      : report(post(path`runs/${run.id}/resume`), "The run is resumed");
  const title = "Go on from the failed processes, with the same values";
  return writeButton("Resume", { key: "resume", icon: "again", look: "primary", title, onclick });
}

/**
 * @param {Run} run
 * @param {string} process
 */
export function markDoneButton(run, process) {
  const title = `Count ${process} as done?`;
  const onclick = () => openResumeDialog(run, title, "Mark done and resume", [process]);
  return writeButton("Mark as done", { icon: "good", onclick });
}

/** @param {Run} run */
export function rerunButton({ id, chain }) {
  const explanation = "A new run of the chain, with the same values and date, on the current plan.";
  const rerun = async () => go(runHref((await post(path`runs/${id}/rerun`)).id));
  const onclick = () => confirmFirst(`Rerun ${chain}?`, explanation, "Start rerun", rerun);
  return writeButton("Rerun", { key: "rerun", icon: "back", onclick });
}

/**
 * @param {Run} run
 * @param {string} title
 * @param {string} action
 * @param {string[]} done
 */
function openResumeDialog({ id, chain, is_outdated }, title, action, done) {
  const body = () => [
    done.length > 0 && [
      h("p", "It does not run and has no result. The run goes on with what depends on it."),
      field("What was done", { name: "note" }),
    ],
    is_outdated && [
      h("p", `${chain} has been changed since this run was accepted. It keeps the old commands.`),
      checkbox("Go on with the current plan instead", { name: "latest" }),
    ],
  ];
  /** @param {{note?: string, latest?: string}} typed */
  const submit = ({ note, latest }) =>
    post(path`runs/${id}/resume`, { done, note: note || undefined, latest: Boolean(latest) });
  openDialog({ title, body, action, submit });
}
