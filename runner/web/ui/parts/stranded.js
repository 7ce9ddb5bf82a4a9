// @ts-check
// The backlogs of paused chains that have left the plan, which no other page lists.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { path, queryString } from "../core/router.js";
import { callout } from "./blocks.js";
import { writeButton } from "./controls.js";
import { confirmFirst } from "./dialog.js";

/** @param {Record<string, number>} held How many runs each such chain has. */
export function strandedBanners(held) {
  return Object.entries(held).map(([chain, count]) => {
    const runs = plural(count, "queued run");
    /** @type {(verb: string, route: string, explanation: string) => unknown} */
    const action = (verb, route, explanation) => {
      const submit = () => post(path`chains/${chain}/${route}`);
      const onclick = () => confirmFirst(`${verb} ${runs}?`, explanation, verb, submit);
      return writeButton(verb, { onclick });
    };
    return callout(
      "warn",
      `${chain} is no longer in the plan, but its pause holds ${runs}`,
      h(
        "div.actions",
        action("Release", "unpause", "They run with the definition that they were accepted with."),
        action("Drop", "drop-backlog", "They end without running."),
        h("a", { href: `#/runs${queryString({ chain, status: "queued" })}` }, "See them"),
      ),
    );
  });
}
