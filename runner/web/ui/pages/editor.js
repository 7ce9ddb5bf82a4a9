// Adding or editing a stored chain or monitor, in a form or as JSON.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { isWithin, pathOf, pretty } from "../core/json.js";
import { go, path } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { callout, card, heading } from "../parts/blocks.js";
import { button, checkbox, field, writeButton } from "../parts/controls.js";
import { toast } from "../parts/dialog.js";
import { FORMS, textOf, typingProblems, withTyped } from "../parts/forms.js";
import { jsonEditor } from "../parts/json-editor.js";
import { loadStored, replaceStored } from "../parts/stored.js";

/** `kind` is `chain` or `monitor`. With no `id` it is a new one. */
export function editorPage(kind, { id }) {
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
  // The version that the draft began from, and the one that somebody else has saved since.
  let stored = null;
  let theirs = null;

  async function load() {
    if (base) return; // a refresh must not undo what was typed
    startFrom(id && (await loadStored(id)));
  }

  function startFrom(version) {
    [stored, theirs, base] = [version, null, version?.document ?? form.blank()];
    [typed, problems, isChanged] = [new Map(), [], false];
    text = form.fits(base) ? null : pretty(base);
  }

  /** Wraps a handler, so that the page shows its result or what was wrong. */
  const handling = (handler) => async (event) => {
    try {
      await handler(event);
    } catch (error) {
      problems = problemsOf(error);
    }
    redraw();
    if (event.type === "submit") document.querySelector("[aria-invalid=true]")?.focus();
  };

  const showJson = handling(() => {
    problems = text === null ? typingProblems(base, typed) : [];
    if (!problems.length) text ??= pretty(withTyped(base, typed));
  });

  const showForm = handling(async () => {
    if (text === null) return;
    const edited = await parse(text);
    if (edited?.constructor !== Object || !form.fits(edited))
      throw new Error(`This does not fit the form. ${form.about}`);
    [base, typed, text, problems] = [edited, new Map(), null, []];
  });

  const save = handling(async (event) => {
    event.preventDefault();
    if (isSaving) return;
    problems = text === null ? typingProblems(base, typed) : [];
    if (problems.length) return;
    isSaving = true;
    try {
      await store();
    } catch (error) {
      if (error.status !== 412) throw error;
      theirs = await loadStored(id);
    } finally {
      isSaving = false;
    }
  });

  async function store() {
    const edited = text === null ? withTyped(base, typed) : await parse(text);
    const body = text ?? edited;
    const { warnings } = await (id ? replaceStored(stored, body) : post(collection, body));
    const savedId = id ?? edited.id;
    isChanged = false;
    toast("good", `${savedId ?? "The list"} is saved`);
    for (const warning of warnings) toast("warn", warning.message);
    if (edited.disable) go(`#/${collection}?state=disabled`);
    else go(savedId ? path`#/${collection}/${savedId}` : `#/${collection}`);
  }

  function conflict() {
    const overwrite = (event) => {
      [stored, theirs] = [theirs, null];
      return save(event);
    };
    return callout(
      "bad",
      `Not saved: somebody else has changed ${id}`,
      h("p", "Your draft is still here. This is what the store has now:"),
      h("pre", { tabindex: 0 }, pretty(theirs.document)),
      h(
        "div.actions",
        button("Start again from theirs", { onclick: handling(() => startFrom(theirs)) }),
        writeButton("Replace theirs with mine", { look: "danger", onclick: overwrite }),
      ),
    );
  }

  function fields() {
    const edited = withTyped(base, typed);
    const shown = form.fields.filter((one) => !one.applies || one.applies(base));
    const isAbout = (one, problem) => isWithin(problem.path ?? "", pathOf(edited, one.keys));
    const input = (one) => {
      const { label, keys, show, read, check, applies, ...props } = one;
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
          h(
            "div.body",
            text === null ? fields() : jsonEditor(text, problems, onTyping),
            theirs && conflict(),
          ),
          h(
            "footer",
            h("span.note", "It is checked first, and applies at once."),
            button("Cancel", {
              href: id && !base.disable ? path`#/${collection}/${id}` : `#/${collection}`,
            }),
            writeButton("Save", {
              type: "submit",
              look: "primary",
              needs: "full",
              "aria-busy": isSaving,
            }),
          ),
        ),
      ),
    ];
  }

  return { title, load, view, hasDraft: () => isChanged };
}

/** The daemon reads the text, so that the editor takes and refuses what a file would. */
const parse = async (text) => (await post("parse", text)).document;

/** `{line, path, message}` for each thing that is wrong. */
function problemsOf(error) {
  if (!error.problems?.length) return [{ message: error.message }];
  return error.problems.map((problem) => {
    const { file, path: where, message } = problem;
    const isElsewhere = file && !file.startsWith("stored ") && file !== "body.json";
    return isElsewhere ? { message: [file, where, message].filter(Boolean).join(": ") } : problem;
  });
}
