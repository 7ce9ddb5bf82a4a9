// The buttons that act on chains, monitors and runs.

import { post, send } from "../core/api.js";
import { sentence } from "../core/format.js";
import { go, path } from "../core/router.js";
import { openBackfillDialog } from "./backfill.js";
import { writeButton } from "./controls.js";
import { confirmFirst, report, toast } from "./dialog.js";
import { openStartDialog } from "./start.js";
import { setDisabled } from "./stored.js";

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
      needs: "full",
      look,
      href: path`#/${collection}/${id}/edit`,
    }),
    writeButton(labelOf("Remove", id, look), {
      icon: "remove",
      needs: "full",
      look,
      onclick: () => confirmFirst(`Remove ${id}?`, explanation, "Remove", remove),
    }),
  ];
}

export function disableButton(collection, id) {
  const disable = async () => {
    await setDisabled(id, true);
    go(`#/${collection}?state=disabled`);
  };
  const explanation = "It stays stored, but is not loaded. Runs under way go on.";
  const onclick = () => confirmFirst(`Disable ${id}?`, explanation, "Disable", disable);
  return writeButton("Disable", { icon: "passed", needs: "full", onclick });
}

export function enableButton(id) {
  const onclick = () => report(setDisabled(id, false), `${id} is enabled`);
  return writeButton(`Enable ${id}`, { icon: "play", look: "bare", needs: "full", onclick });
}

export function backfillButton(id, zone) {
  return writeButton("Backfill", { icon: "back", onclick: () => openBackfillDialog(id, zone) });
}

export function killButton({ id, chain }) {
  const explanation = "Its processes are stopped and no more are started. You can resume it later.";
  const kill = () => post(path`runs/${id}/kill`);
  const onclick = () => confirmFirst(`Kill this run of ${chain}?`, explanation, "Kill run", kill);
  return writeButton("Kill", { key: "kill", icon: "stop", look: "danger", onclick });
}
