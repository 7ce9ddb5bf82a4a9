// Who is signed in, and how the daemon stands.

// Daemons behind one host differ by their path prefix.
const STORAGE_KEY = `runner.token ${location.pathname}`;
const listeners = [];

export const session = {
  token: localStorage.getItem(STORAGE_KEY),
  /** Why the last token was given up, for the sign-in page. */
  notice: null,
  /** The answers of /instance and /nodes, once they have come. */
  instance: null,
  groups: [],
  /** `connecting`, `live` or `lost`. */
  connection: "connecting",
  lostAt: null,
};

export const isReadOnly = () => session.instance?.access === "read";

export function onSessionChange(listener) {
  listeners.push(listener);
}

export function signIn(token) {
  localStorage.setItem(STORAGE_KEY, token);
  change(token, null);
}

export function signOut(notice = null) {
  localStorage.removeItem(STORAGE_KEY);
  change(null, notice);
}

/** The daemon prints a link that ends in `#token=...`, which must not stay in the address. */
export function adoptTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", "#/chains");
  if (token) signIn(token);
}

function change(token, notice) {
  Object.assign(session, { token, notice, instance: null, groups: [], connection: "connecting" });
  for (const listener of listeners) listener();
}

addEventListener("storage", (event) => {
  if (event.key === STORAGE_KEY) change(event.newValue, null); // in another tab
});
