// The "Run now" dialog.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { instantOf } from "../core/instants.js";
import { asText, parseJson } from "../core/json.js";
import { go, path, runHref } from "../core/router.js";
import { callout } from "./blocks.js";
import { button, checkbox, field } from "./controls.js";
import { openDialog, STAY_OPEN } from "./dialog.js";
import { ParameterForm } from "./parameters.js";

const WHEN_BUSY = {
  replace: "This kills the run that is under way, as the chain has overlap: replace.",
  skip: "A run is under way, and the chain has overlap: skip, so this one will be skipped.",
};

export async function openStartDialog(id) {
  const chain = await get(path`chains/${id}`);
  // The chain's own values are only hints: sent back, their expressions would not be evaluated.
  const { parameters } = chain;
  const rows = Object.entries(chain.document.custom_values ?? {})
    .filter(([name]) => !parameters.some((parameter) => parameter.name === name))
    .map(([name, value]) => ({ name, value: "", usual: asText(value) }));
  const warning = chain.running >= chain.max_concurrent_runs && WHEN_BUSY[chain.overlap];
  const form = new ParameterForm(parameters, "parameter");
  const processes = chain.processes.map((process) => [process.id, `Only ${process.id}`]);

  const body = (redraw) => [
    h("p", "It starts whatever its calendars or a pause say."),
    warning && callout("warn", warning),
    form.fields(),
    (rows.length > 0 || !parameters.length) &&
      h(
        "fieldset.pairs",
        h("legend", "Values for this run"),
        rows.map(valueRow),
        !parameters.length &&
          button("Add a value", {
            icon: "plus",
            onclick: () => {
              rows.push({ name: "", value: "" });
              redraw();
            },
          }),
      ),
    (chain.iterable || chain.document.input) &&
      field("Input items", {
        tag: "textarea",
        name: "items",
        class: "code",
        rows: 3,
        required: Boolean(chain.iterable),
        hint: "A JSON list, or one object.",
      }),
    h(
      "details",
      h("summary", "For another date, or later"),
      h(
        "div.fields",
        field("Business date", { name: "date", type: "date", hint: "Empty: when it starts." }),
        field("Start at", { name: "at", type: "datetime-local", hint: "Empty: now." }),
      ),
    ),
    processes.length > 1 && [
      field("Processes", {
        tag: "select",
        name: "process",
        options: [["", "All"], ...processes],
        onchange: redraw,
      }),
      document.getElementById("field-process")?.value
        ? checkbox("And those that depend on it", { name: "dependents" })
        : null,
    ],
  ];

  const submit = (typed) =>
    start(typed).catch((error) => (form.takes(error) ? STAY_OPEN : Promise.reject(error)));

  async function start({ items, process, dependents, date, at, ...typed }) {
    const given = rows.filter((row) => row.value !== "" || (row.name && row.usual === undefined));
    if (given.some((row) => !row.name.trim())) throw new Error("Each value needs a name.");
    const run = await post(path`chains/${id}/start`, {
      custom_values: {
        ...Object.fromEntries(given.map((row) => [row.name.trim(), row.value])),
        ...form.values(typed),
      },
      for: date || undefined,
      at: instantOf(at),
      ...(items?.trim() && { input_values: parseItems(items) }),
      ...(process && { process, process_dependents: Boolean(dependents) }),
    });
    go(runHref(run.id));
  }

  openDialog({ title: `Run ${id}`, body, action: "Start run", submit });
}

function valueRow(row, index) {
  const isNew = row.usual === undefined;
  const input = (key, props) =>
    h("input.code", {
      spellcheck: "false",
      oninput: (event) => (row[key] = event.target.value),
      ...props,
    });
  return h(
    "div.pair",
    isNew
      ? input("name", {
          "aria-label": `Name ${index + 1}`,
          placeholder: "name",
          oncreate: (element) => element.focus(),
        })
      : h("code", { title: row.name }, row.name),
    input("value", {
      "aria-label": isNew ? `Value ${index + 1}` : row.name,
      placeholder: row.usual ?? "value",
    }),
  );
}

function parseItems(text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`The input items are not JSON: ${error.message}`);
  }
}
