// The buttons that act on chains, monitors and runs.

import { post, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { go, path } from "../core/router.js";
import { field, writeButton } from "./controls.js";
import { confirmFirst, openDialog, report, toast } from "./dialog.js";
import { openStartDialog } from "./start.js";

/** In a list, `look` is `bare`, and the label has to name the row. */
const labelOf = (verb, id, look) => (look === "bare" ? `${verb} ${id}` : verb);

export function startButton(id, look = "primary") {
  const label = look === "bare" ? `Run ${id} now` : "Run now";
  return writeButton(label, { icon: "play", look, onclick: () => report(openStartDialog(id)) });
}

export function pauseButton(id, isPaused, look) {
  const [change, done] = isPaused ? ["unpause", "is no longer paused"] : ["pause", "is paused"];
  const onclick = () => report(post(path`chains/${id}/${change}`), `${id} ${done}`);
  return writeButton(labelOf(sentence(change), id, look), { icon: change, look, onclick });
}

/** `collection` is `chains` or `monitors`. */
export function editButtons(collection, id, look) {
  const remove = async () => {
    await send("DELETE", path`${collection}/${id}`);
    toast("good", `${id} is removed`);
    if (look !== "bare") go(`#/${collection}`);
  };
  const explanation = "Its definition is deleted. Its history stays, and runs under way go on.";
  return [
    writeButton(labelOf("Edit", id, look), {
      icon: "edit",
      look,
      href: path`#/${collection}/${id}/edit`,
    }),
    writeButton(labelOf("Remove", id, look), {
      icon: "remove",
      look,
      onclick: () => confirmFirst(`Remove ${id}?`, explanation, "Remove", remove),
    }),
  ];
}

export function backfillButton({ id, timezone }) {
  const body = () => [
    h("p", `Queues a run for each time that the schedule was due, in ${timezone}.`),
    h(
      "div.fields",
      field("From", { name: "from", type: "datetime-local", required: true }),
      field("Until, but not including", { name: "to", type: "datetime-local", required: true }),
    ),
  ];
  const submit = async (range) => {
    await post(path`chains/${id}/backfill`, range);
    toast("good", "The backfill is queued");
  };
  const onclick = () => openDialog({ title: `Backfill ${id}`, body, action: "Queue runs", submit });
  return writeButton("Backfill", { icon: "back", onclick });
}

export function killButton({ id, chain }) {
  const explanation = "Its processes are stopped and no more are started. You can resume it later.";
  const kill = () => post(path`runs/${id}/kill`);
  const onclick = () => confirmFirst(`Kill this run of ${chain}?`, explanation, "Kill run", kill);
  return writeButton("Kill", { key: "kill", icon: "stop", look: "danger", onclick });
}

export function resumeButton({ id }) {
  return writeButton("Resume", {
    key: "resume",
    icon: "again",
    look: "primary",
    title: "Go on from the failed processes, with the same values",
    onclick: () => report(post(path`runs/${id}/resume`), "The run is resumed"),
  });
}
