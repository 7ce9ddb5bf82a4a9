// @ts-check
// The inbox: every question that a run is waiting to have answered.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { hrefWith } from "../core/router.js";
import { ApprovalCards } from "../parts/approval.js";
import { card, empty, heading } from "../parts/blocks.js";
import { button } from "../parts/controls.js";

/** @typedef {{after?: string}} Query */
/** @typedef {import("../parts/approval.js").Approval} Approval */

const PAGE_SIZE = 20;

export function approvalsPage() {
  const cards = new ApprovalCards();

  /** @param {Query} query */
  const load = ({ after }) => get("approvals", { after, limit: PAGE_SIZE });

  /**
   * @param {{approvals: Approval[], total: number, next: string | null}} page
   * @param {Query} query
   */
  const view = ({ approvals, total, next }, { after }) => [
    heading({ title: "Approvals", about: total > 0 && plural(total, "is waiting", "are waiting") }),
    total ? cards.view(approvals) : card({}, empty("approvals", "Nothing waits for approval")),
    (next || after) &&
      h(
        "div.actions",
        button("First", { href: hrefWith({ after: null }), disabled: !after }),
        button("Next", { href: hrefWith({ after: next }), disabled: !next }),
      ),
  ];

  return { title: "Approvals", load, view };
}
