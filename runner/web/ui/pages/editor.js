// Adding or editing a stored chain or monitor, in a form or as JSON.

import { ApiError, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { isWithin, lineOf, parseJson, pathOf, pretty } from "../core/json.js";
import { go, path } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { callout, card, heading } from "../parts/blocks.js";
import { button, checkbox, field, writeButton } from "../parts/controls.js";
import { toast } from "../parts/dialog.js";
import { FORMS, textOf, withTyped } from "../parts/forms.js";
import { jsonEditor } from "../parts/json-editor.js";

/** `kind` is `chain` or `monitor`. With no `id` it is a new one. */
export function editorPage(kind, { id, signal }) {
  const form = FORMS[kind];
  const collection = `${kind}s`;
  const title = id ? `Edit ${id}` : `New ${kind}`;
  // The form shows `base` with `typed` laid over it. While `text` is set, the JSON shows instead.
  let base = null;
  let typed = new Map();
  let text = null;
  let problems = [];
  let isChanged = false;
  let isSaving = false;

  addEventListener("beforeunload", (event) => isChanged && event.preventDefault(), { signal });

  async function load() {
    if (base) return; // a refresh must not undo what was typed
    base = id ? await loadStored(id) : form.blank();
    if (!form.fits(base)) text = pretty(base);
  }

  /** Wraps a handler, so that the page shows its result or what was wrong. */
  const handling = (handler) => async (event) => {
    try {
      await handler(event);
    } catch (error) {
      problems = problemsOf(error, text);
    }
    redraw();
    if (event.type === "submit") document.querySelector("[aria-invalid=true]")?.focus();
  };

  const showJson = handling(() => {
    text ??= pretty(withTyped(base, typed));
    problems = [];
  });

  const showForm = handling(() => {
    if (text === null) return;
    const edited = parseJson(text);
    if (edited?.constructor !== Object || !form.fits(edited))
      throw new Error(`This does not fit the form. ${form.about}`);
    [base, typed, text, problems] = [edited, new Map(), null, []];
  });

  const save = handling(async (event) => {
    event.preventDefault();
    if (isSaving) return;
    const edited = text === null ? withTyped(base, typed) : parseJson(text);
    const [method, where] = id ? ["PUT", path`${collection}/${id}`] : ["POST", collection];
    isSaving = true;
    const { warnings } = await send(method, where, text ?? edited).finally(
      () => (isSaving = false),
    );
    isChanged = false;
    toast("good", `${edited.id ?? "The list"} is saved`);
    for (const warning of warnings ?? []) toast("warn", warning.message ?? warning);
    if (edited.disable) go(`#/${collection}?state=disabled`);
    else go(edited.id ? path`#/${collection}/${edited.id}` : `#/${collection}`);
  });

  function fields() {
    const edited = withTyped(base, typed);
    const shown = form.fields.filter((one) => !one.applies || one.applies(base));
    const isAbout = (one, problem) => isWithin(problem.path ?? "", pathOf(edited, one.keys));
    const input = (one) => {
      const { label, keys, show, read, applies, ...props } = one;
      return field(label, {
        ...props,
        name: keys.at(-1),
        value: typed.get(one) ?? textOf(base, one),
        readonly: Boolean(id) && keys[0] === "id",
        errors: problems
          .filter((problem) => isAbout(one, problem))
          .map((problem) => problem.message),
        oninput: handling((event) => {
          typed.set(one, event.target.value);
          problems = problems.filter((problem) => !isAbout(one, problem));
        }),
      });
    };
    const elsewhere = problems.filter((problem) => !shown.some((one) => isAbout(one, problem)));
    return [
      h("div.fields", shown.map(input)),
      id &&
        checkbox("Disabled: keep it stored, but do not load it", {
          checked: base.disable === true,
          onchange: (event) => (base.disable = event.target.checked || undefined),
        }),
      elsewhere.map(({ path: where, message }) =>
        callout("bad", where ? `${where}: ${message}` : message),
      ),
    ];
  }

  function view() {
    const mode = (label, isOn, onclick) =>
      h("button", { type: "button", "aria-pressed": isOn, onclick }, label);
    const modes = h(
      "div.segments",
      mode("Form", text === null, showForm),
      mode("JSON", text !== null, showJson),
    );
    const onTyping = handling((event) => (text = event.target.value));
    return [
      heading({ title, trail: [[sentence(collection), `#/${collection}`]], about: form.about }),
      h(
        "form.editor",
        { onsubmit: save, oninput: () => (isChanged = true) },
        card(
          { title: "Definition", tools: modes },
          h("div.body", text === null ? fields() : jsonEditor(text, problems, onTyping)),
          h(
            "footer",
            h("span.note", "It is checked first, and applies at once."),
            button("Cancel", {
              href: id && !base.disable ? path`#/${collection}/${id}` : `#/${collection}`,
            }),
            writeButton("Save", { type: "submit", look: "primary", "aria-busy": isSaving }),
          ),
        ),
      ),
    ];
  }

  return { title, load, view };
}

async function loadStored(id) {
  const found = (await get("stored")).stored.find((one) => one.id === id);
  if (!found)
    throw new ApiError(
      404,
      `${id} is not in the store. What is written in a file is edited there.`,
    );
  return found.document;
}

/** `{line, path, message}` for each thing that is wrong. `text` is null in the form. */
function problemsOf(error, text) {
  if (error instanceof SyntaxError) {
    return [
      { line: Number(error.message.match(/\bline (\d+)/)?.[1]) || null, message: error.message },
    ];
  }
  if (!error.problems?.length) return [{ message: error.message }];
  return error.problems.map(({ file, path: where, message }) => {
    const isElsewhere = file && !file.startsWith("stored ");
    if (isElsewhere) return { message: [file, where, message].filter(Boolean).join(": ") };
    return { line: text && lineOf(text, where), path: where, message };
  });
}
