// Circuit breakers: how each stands, what it guards, and a way to close it.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { chainHref, path } from "../core/router.js";
import { ago, card, empty, facts, heading } from "../parts/blocks.js";
import { writeButton } from "../parts/controls.js";
import { report } from "../parts/dialog.js";
import { badge } from "../parts/status.js";

const MEANINGS = {
  closed: "Its processes run.",
  half_open: "Its processes still run, but some have gone wrong.",
  open: "Its processes fail at once, without running.",
};

export function circuitsPage() {
  return {
    title: "Circuits",
    load: () => get("circuits"),
    view,
    follows: (event) => event.seconds != null,
  };
}

function view({ circuits }) {
  const nothing = empty(
    "circuits",
    "No circuits",
    "A circuit stops calls to a service that keeps failing. Name it under “circuits” in the config, then in a process's “circuit”.",
  );
  return [
    heading({ title: "Circuits" }),
    circuits.length ? circuits.map(circuitCard) : card({}, nothing),
  ];
}

function circuitCard(circuit) {
  const { name, state, settings } = circuit;
  const reset = writeButton("Reset", {
    icon: "again",
    "aria-label": `Reset ${name}`,
    onclick: () => report(post(path`circuits/${name}/reset`), `${name} is closed`),
  });
  const counter = (kind) => [
    h("span.figure", number(circuit[`${kind}_count`])),
    h("span.note", ` of ${settings[`max_${kind}_count`]} allowed`),
  ];
  const isTrialDue = circuit.retry_at && new Date(circuit.retry_at) <= Date.now();
  const user = (chain) => h("div", h("a", { href: chainHref(chain) }, chain));
  return h(
    "div",
    { key: name },
    card(
      { title: name, note: [badge(state), " ", MEANINGS[state]], tools: reset },
      facts({
        Failures: counter("failure"),
        Timeouts: counter("timeout"),
        Overtime: counter("overtime"),
        Changed: ago(circuit.changed_at),
        "Next trial": isTrialDue ? "The next process" : ago(circuit.retry_at),
        Guards: circuit.used_by.length ? h("div.few", circuit.used_by.map(user)) : "Nothing",
      }),
      circuit.last_error && h("footer", h("span.note.reason", `Last error: ${circuit.last_error}`)),
    ),
  );
}
