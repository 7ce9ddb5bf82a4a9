// @ts-check
// The way to the OpenID Connect provider and back.

import { get, post } from "../core/api.js";
import { signIn } from "../core/session.js";

const STORAGE_KEY = `runner.sign-in ${location.pathname}`;
const returns_to = location.origin + location.pathname;

/** @returns {Promise<string | null>} The provider's name, if the config has one. */
export const providerTitle = async () => (await get("login/oidc")).title;

export async function goToProvider() {
  const { url, flow } = await post("login/oidc/begin", { returns_to });
  // The page is kept too, so that a link from a notification leads where it says.
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ flow, page: location.hash }));
  location.assign(url);
}

/** Sign in if the provider has just sent the browser back. Throws what is to be shown. */
export async function finishAtReturn() {
  const answer = Object.fromEntries(new URLSearchParams(location.search));
  if (!answer.code && !answer.error) return;
  const { flow, page = "" } = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}");
  sessionStorage.removeItem(STORAGE_KEY);
  history.replaceState(null, "", location.pathname + page);
  if (!flow) throw new Error("This tab did not begin that sign-in. Try again.");
  if (answer.error) {
    throw new Error(`The provider refused: ${answer.error_description ?? answer.error}`);
  }
  const { state = "", code } = answer;
  const { token } = await post("login/oidc/finish", { returns_to, flow, state, code });
  dispatchEvent(new HashChangeEvent("hashchange"));
  signIn(token);
}
