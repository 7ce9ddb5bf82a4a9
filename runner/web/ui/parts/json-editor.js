// A text area with line numbers, where the lines that have problems are marked.

import { h } from "../core/dom.js";

/** Each problem is `{line, path, message}`. */
export function jsonEditor(text, problems, oninput) {
  const lines = text.split("\n");
  const faulty = new Set(problems.map((problem) => problem.line));
  const props = {
    "aria-label": "JSON",
    "aria-invalid": problems.length > 0,
    spellcheck: "false",
    wrap: "off",
  };
  const selectLine = (line) => {
    const area = document.querySelector(".json-editor textarea");
    const start = lines.slice(0, line - 1).reduce((sum, before) => sum + before.length + 1, 0);
    area.focus();
    area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    area.previousSibling.children[line - 1]?.scrollIntoView({ block: "center" });
  };
  const listed = ({ line, path, message }) =>
    h(
      "li",
      line && h("button", { type: "button", onclick: () => selectLine(line) }, `Line ${line}`),
      h("span", path && h("code", path), " ", message),
    );
  return [
    h(
      "div.json-editor",
      h(
        "div.gutter",
        { "aria-hidden": true },
        lines.map((_, index) => h("div", { class: faulty.has(index + 1) && "faulty" }, index + 1)),
      ),
      h("textarea", { ...props, rows: Math.max(14, lines.length + 1), value: text, oninput }),
    ),
    problems.length > 0 && h("ul.problems", { role: "alert" }, problems.map(listed)),
  ];
}
