// Signing in: at the provider or with a password if the config has those, or else with a token.

import { get, post, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw } from "../core/screen.js";
import { session, signIn } from "../core/session.js";
import { callout } from "../parts/blocks.js";
import { button, field } from "../parts/controls.js";
import { brand } from "../parts/frame.js";
import { finishAtReturn, goToProvider, providerTitle } from "../parts/single-sign-on.js";

const TOKEN_HINT = "The command “runner link” prints a link with a token. Paste either one.";

export function loginPage() {
  /** The ways to sign in that the daemon takes, the best first. */
  let methods = ["token"];
  let provider = null;
  /** `provider`, `password` or `token`, once the daemon has said which it takes. */
  let method = null;
  let error = null;

  function use(chosen) {
    [method, error] = [chosen, null];
    redraw();
  }

  async function findMethods() {
    const [{ users }, title] = await Promise.all([get("login"), providerTitle()]);
    methods = [title && "provider", users && "password", "token"].filter(Boolean);
    provider = title;
  }

  // If the first fails, signing in will say what is wrong.
  Promise.allSettled([findMethods(), finishAtReturn()]).then(([, returned]) => {
    [method, error] = [methods[0], returned.reason?.message];
    redraw();
  });

  async function onsubmit(event) {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(event.target));
    try {
      if (method === "provider") return await goToProvider();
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
    const instead = (other) =>
      button(`Use ${other === "provider" ? provider : `a ${other}`} instead`, {
        look: "plain",
        onclick: () => use(other),
      });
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
            : method === "token" &&
                field("Token", { name: "token", type: "password", hint: TOKEN_HINT, ...first }),
          button(method === "provider" ? `Sign in with ${provider}` : "Sign in", {
            type: "submit",
            look: "primary",
          }),
          methods.filter((other) => other !== method).map(instead),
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
