// Signing in: with a password if the config has users, and otherwise with a token.

import { get, post, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw } from "../core/screen.js";
import { session, signIn } from "../core/session.js";
import { callout } from "../parts/blocks.js";
import { button, field } from "../parts/controls.js";
import { brand } from "../parts/frame.js";

const TOKEN_HINT = "The command “runner link” prints a link with a token. Paste either one.";

export function loginPage() {
  let hasUsers = false;
  /** `password` or `token`, once the daemon has said which it takes. */
  let method = null;
  let error = null;

  function use(chosen) {
    [method, error] = [chosen, null];
    redraw();
  }

  get("login")
    .then(
      (answer) => (hasUsers = answer.users),
      () => {},
    ) // signing in will say what is wrong
    .then(() => use(hasUsers ? "password" : "token"));

  async function onsubmit(event) {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(event.target));
    try {
      signIn(
        method === "password" ? (await post("login", typed)).token : await checked(typed.token),
      );
    } catch (failure) {
      error = failure.message;
      redraw();
    }
  }

  function view() {
    const first = { required: true, oncreate: (input) => input.focus() };
    const other = method === "password" ? "token" : "password";
    return h(
      "main.login",
      method &&
        h(
          "form.card",
          { onsubmit },
          h("div.brand", brand()),
          h("h1", "Sign in"),
          error ? callout("bad", error) : session.notice && callout("warn", session.notice),
          method === "password"
            ? [
                field("User", { name: "user", autocomplete: "username", ...first }),
                field("Password", {
                  name: "password",
                  type: "password",
                  autocomplete: "current-password",
                  required: true,
                }),
              ]
            : field("Token", { name: "token", type: "password", hint: TOKEN_HINT, ...first }),
          button("Sign in", { type: "submit", look: "primary" }),
          hasUsers &&
            button(`Use a ${other} instead`, { look: "plain", onclick: () => use(other) }),
        ),
    );
  }

  return { view };
}

async function checked(pasted) {
  const token = pasted.trim().split("#token=").at(-1);
  if (!/^[ -~]+$/.test(token)) throw new Error("That is not a token.");
  await request("instance", { token });
  return token;
}
