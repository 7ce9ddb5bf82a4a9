// @ts-check
// Asking before a page that holds unsaved changes is left.

import { hasDraft } from "../core/screen.js";
import { confirmFirst } from "./dialog.js";

/**
 * Call `leave` at once, or when the user has agreed to lose the open page's draft.
 * @param {() => void} leave
 */
export function leaveWithConsent(leave) {
  if (!hasDraft()) leave();
  else confirmFirst("Discard your changes?", "They have not been saved.", "Discard", leave);
}
