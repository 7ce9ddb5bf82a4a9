// Keys that work on every page.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { go } from "../core/router.js";
import { session } from "../core/session.js";
import { openDialog } from "./dialog.js";

const SECTION_KEYS = {
  c: "chains",
  r: "runs",
  l: "logs",
  a: "approvals",
  d: "board",
  f: "forecast",
  m: "monitors",
  b: "circuits",
  p: "pools",
  n: "nodes",
  u: "audit",
};
export const SECTIONS = Object.values(SECTION_KEYS);

const ACTIONS = {
  "/": focusSearch,
  j: () => stepRows(1),
  k: () => stepRows(-1),
  "?": showShortcuts,
};
let previousKey = null;

export function handleShortcut(event) {
  const isTyping = event.target.closest?.("input, textarea, select, dialog");
  if (isTyping || !session.token || event.ctrlKey || event.metaKey || event.altKey) return;
  const section = previousKey === "g" && SECTION_KEYS[event.key];
  const action = section ? () => go(`#/${section}`) : ACTIONS[event.key];
  previousKey = event.key;
  if (!action) return;
  event.preventDefault();
  action();
}

export function showShortcuts() {
  const listed = [
    [["/"], "Search this page"],
    [["j"], "Next row"],
    [["k"], "Previous row"],
    ...Object.entries(SECTION_KEYS).map(([key, name]) => [["g", key], `Go to ${sentence(name)}`]),
    [["←", "→"], "Move in a graph or a month"],
    [["?"], "Show this list"],
  ];
  const line = ([keys, meaning]) =>
    h(
      "div",
      h("dt", meaning),
      h(
        "dd",
        keys.map((key) => h("kbd", key)),
      ),
    );
  openDialog({ title: "Keyboard shortcuts", body: () => h("dl.shortcuts", listed.map(line)) });
}

/** A keydown handler for a group that is one tab stop: the arrows move the focus by these steps. */
export function arrowKeys(selector, steps) {
  return (event) => {
    const items = [...event.currentTarget.querySelectorAll(selector)];
    const next = items[items.indexOf(event.target) + steps[event.key]];
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    next.focus();
  };
}

function focusSearch() {
  const input = document.querySelector("input[type=search]");
  input?.focus();
  input?.select();
}

function stepRows(step) {
  const links = [...document.querySelectorAll(".row-link")];
  const row = document.activeElement.closest("tr, li");
  const index = links.findIndex((link) => row?.contains(link));
  links[index < 0 ? 0 : index + step]?.focus();
}
