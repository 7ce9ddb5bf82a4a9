// @ts-check
// A question that a run puts to people, with the form that answers it.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { path, runHref } from "../core/router.js";
import { redraw, refresh } from "../core/screen.js";
import { ago, callout, card } from "./blocks.js";
import { field, writeButton } from "./controls.js";
import { toast } from "./dialog.js";
import { ParameterForm } from "./parameters.js";

/**
 * @typedef {object} Approval
 * @property {string} run_id
 * @property {string} chain
 * @property {string} process
 * @property {string} message
 * @property {string[]} approvers
 * @property {boolean} four_eyes
 * @property {Record<string, import("./parameters.js").Schema>} parameters
 * @property {string} asked_at
 * @property {string | null} deadline
 * @property {string | null} barred Why this user may not answer.
 */

const DONE = { approve: "Approved", reject: "Rejected" };

/** The cards of one page. It keeps what is wrong with each answer while the page refreshes. */
export class ApprovalCards {
  /** @type {Map<string, ApprovalCard>} */
  #cards = new Map();

  /** @param {Approval[]} approvals */
  view(approvals) {
    const before = this.#cards;
    this.#cards = new Map();
    return approvals.map((approval) => {
      // With the time, so that a retry's question gets an empty form.
      const key = `${approval.run_id}-${encodeURIComponent(approval.process)}-${approval.asked_at}`;
      const one = before.get(key) ?? new ApprovalCard(key, approval);
      this.#cards.set(key, one);
      return h("div", { key }, one.view(approval));
    });
  }
}

class ApprovalCard {
  #key;
  #form;
  #error = "";
  #isSending = false;

  /**
   * @param {string} key
   * @param {Approval} approval
   */
  constructor(key, approval) {
    const parameters = Object.entries(approval.parameters).map(([name, schema]) => ({
      name,
      schema,
      required: !("default" in schema),
    }));
    this.#key = key;
    this.#form = new ParameterForm(parameters, key);
  }

  /** @param {Approval} approval */
  view(approval) {
    const { run_id, chain, process, message, approvers, four_eyes, deadline, barred } = approval;
    const terms = [
      ["Asked ", ago(approval.asked_at)],
      deadline && [" · deadline ", ago(deadline)],
      approvers.length > 0 && ` · for ${approvers.join(", ")}`,
      four_eyes && " · not by whoever started the run",
    ];
    const link = h("a", { href: runHref(run_id) }, `${process} in run ${run_id}`);
    return card(
      { title: `${chain} needs approval`, note: link },
      h(
        "form.approval",
        { onsubmit: (/** @type {SubmitEvent} */ event) => this.#answer(event, approval) },
        h("p.question", message),
        h("p.note", terms),
        barred ? callout("quiet", "You cannot answer this", h("p", barred)) : this.#controls(),
      ),
    );
  }

  #controls() {
    const busy = { type: "submit", "aria-busy": this.#isSending };
    return [
      this.#form.fields(),
      field("Note", { name: `note-${this.#key}`, placeholder: "Optional" }),
      this.#error && callout("bad", this.#error),
      h(
        "div.actions",
        // Enter in a field presses the first button, and must not give an answer by accident.
        h("button", { type: "submit", disabled: true, hidden: true }),
        writeButton("Approve", { ...busy, name: "approve", look: "primary" }),
        writeButton("Reject", { ...busy, name: "reject", look: "danger", formnovalidate: true }),
      ),
    ];
  }

  /**
   * @param {SubmitEvent} event
   * @param {Approval} approval
   */
  async #answer(event, { run_id, chain, process }) {
    event.preventDefault();
    if (this.#isSending) return;
    const verb = event.submitter?.getAttribute("name") === "approve" ? "approve" : "reject";
    const typed = Object.fromEntries(new FormData(/** @type {HTMLFormElement} */ (event.target)));
    const values = verb === "approve" ? { values: this.#form.values(typed) } : {};
    const note = typed[`note-${this.#key}`] || undefined;
    [this.#isSending, this.#error] = [true, ""];
    try {
      await post(path`runs/${run_id}/${verb}`, { process, note, ...values });
      toast("good", `${DONE[verb]}: ${process} of ${chain}`);
    } catch (thrown) {
      const error = /** @type {import("./parameters.js").Refusal} */ (thrown);
      // After another's answer the card goes, so the message has to be elsewhere.
      if (error.status === 409) toast("bad", error.message);
      else if (!this.#form.takes(error)) this.#error = error.message;
      this.#isSending = false;
    }
    redraw();
    refresh();
  }
}
