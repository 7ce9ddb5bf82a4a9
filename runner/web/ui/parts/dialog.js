// Modal dialogs and passing messages. The browser traps and restores the focus.

import { build, h, render } from "../core/dom.js";
import { refresh } from "../core/screen.js";
import { callout } from "./blocks.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

const TOAST_MS = { good: 4000, warn: 12_000, bad: 12_000 };

export const STAY_OPEN = Symbol("stay open");

/**
 * `body(redraw)` describes the content. `submit(values)` gets the form's fields by name; if it
 * throws, the dialog stays open and says why. It may also return `STAY_OPEN`.
 * Without `submit` there is only a Close button.
 */
export function openDialog({ title, body, action, look = "primary", submit }) {
  if (document.querySelector("dialog")) return;
  const dialog = build(h("dialog", { "aria-label": title, onclose: () => dialog.remove() }));
  let error = null;
  let isSending = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    [isSending, error] = [true, null];
    draw();
    try {
      const outcome = await submit(Object.fromEntries(new FormData(event.target)));
      refresh();
      if (outcome !== STAY_OPEN) return dialog.close();
    } catch (failure) {
      error = failure.message;
    }
    isSending = false;
    draw();
    dialog.querySelector("[aria-invalid=true]")?.focus();
  }

  function draw() {
    render(
      dialog,
      h(
        "form",
        { onsubmit },
        h("h2", title),
        body(draw),
        error && callout("bad", error),
        h(
          "div.actions",
          button(submit ? "Cancel" : "Close", { onclick: () => dialog.close() }),
          submit && button(action, { look: look, type: "submit", "aria-busy": isSending }),
        ),
      ),
    );
  }

  draw();
  document.body.append(dialog);
  dialog.showModal();
}

export function closeDialog() {
  document.querySelector("dialog")?.remove();
}

export function confirmFirst(title, explanation, action, submit) {
  openDialog({ title, body: () => h("p", explanation), action, look: "primary danger", submit });
}

export function toast(tone, message) {
  const element = build(
    h("div.toast", { class: tone }, icon(tone === "good" ? "good" : "warning"), message),
  );
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}

/** Wait for a request that needs no dialog, and say how it went. */
export async function report(request, success) {
  try {
    await request;
    if (success) toast("good", success);
  } catch (error) {
    toast("bad", error.message);
  }
  refresh();
}
