// @ts-check
// Pausing for a time, and pausing all chains at once.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { instantOf } from "../core/instants.js";
import { field, writeButton } from "./controls.js";
import { confirmFirst, openDialog, toast } from "./dialog.js";

/** @param {string} id */
export function pauseUntilButton(id) {
  const explanation = "Its firings are skipped and its queued runs wait, until then.";
  const onclick = () => openPauseDialog(`Pause ${id}`, explanation, { chains: [id] });
  return writeButton("Pause until…", { onclick });
}

/** @param {boolean} isAnyPaused */
export function pauseAllButtons(isAnyPaused) {
  const explanation = "All chains and monitors skip their firings. Runs under way go on.";
  const pause = () => openPauseDialog("Pause all", explanation, { all: true });
  const unpause = () =>
    confirmFirst("Unpause all?", "What was paused by itself stays paused.", "Unpause", unpauseAll);
  return [
    writeButton("Pause all", { icon: "pause", onclick: pause }),
    isAnyPaused && writeButton("Unpause all", { icon: "unpause", onclick: unpause }),
  ];
}

/**
 * @param {string} title
 * @param {string} explanation
 * @param {{chains: string[]} | {all: true}} which
 */
function openPauseDialog(title, explanation, which) {
  const hint = "Empty: until somebody ends the pause.";
  const body = () => [
    h("p", explanation),
    field("Until", { name: "until", type: "datetime-local", hint }),
  ];
  /** @param {{until: string}} typed */
  async function submit({ until }) {
    const { changed } = await post("pause", { ...which, until: instantOf(until) });
    toast("good", `${plural(changed.length, "chain")} paused`);
  }
  openDialog({ title, body, action: "Pause", submit });
}

async function unpauseAll() {
  const { changed, still_paused } = await post("unpause", { all: true });
  toast("good", `${plural(changed.length, "chain")} unpaused`);
  if (still_paused.length) toast("warn", `${plural(still_paused.length, "chain")} still paused`);
}
