// What surrounds every page: the navigation, and banners about the daemon itself.

import { h } from "../core/dom.js";
import { browserZone, clock, number, plural, sentence } from "../core/format.js";
import { isLimited } from "../core/rights.js";
import { currentRoute } from "../core/router.js";
import { refresh } from "../core/screen.js";
import { isReadOnly, session, signOut } from "../core/session.js";
import { callout, card, empty } from "./blocks.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { leaveWithConsent } from "./leaving.js";
import { SECTIONS, showShortcuts } from "./shortcuts.js";
import { strandedBanners } from "./stranded.js";
import { switchTheme } from "./theme.js";

const CONNECTIONS = {
  connecting: ["quiet", "Connecting"],
  live: ["good", "Live"],
  lost: ["bad", "Offline"],
};

export const brand = () => [h("img", { src: "ui/icon.svg", alt: "" }), "runner"];

export function frame({ key, content, error }) {
  const isLost = session.connection === "lost";
  return h(
    "div.frame",
    h(
      "button.skip",
      { onclick: () => document.querySelector("main").focus() },
      "Skip to the content",
    ),
    sidebar(),
    h(
      "main",
      { tabindex: -1 },
      h(
        "div.banners",
        isLost &&
          callout(
            "bad",
            "The connection to the daemon is lost",
            h(
              "p",
              `Offline since ${clock(session.lostAt)}, so this page is stale. It reconnects by itself.`,
            ),
          ),
        error &&
          content &&
          !isLost &&
          callout("bad", "This page could not be refreshed", h("p", error.message)),
        reloadBanner(),
        unservedBanner(),
        strandedBanners(session.instance?.stranded ?? {}),
      ),
      h(
        "div.page",
        { key },
        content ?? (error ? failure(error) : h("div.loading", icon("busy"), "Loading")),
      ),
    ),
  );
}

function sidebar() {
  const [first, second] = currentRoute().path.split("/");
  const open = first === "new" ? `${second}s` : first || "chains";
  const waiting = session.instance?.approvals;
  const link = (name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === open && "page" },
      icon(name),
      sentence(name),
      name === "approvals" && waiting > 0 && h("span.count.warn", number(waiting)),
    );
  const sections = SECTIONS.filter((name) => name !== "nodes" || !isLimited());
  const [tone, connection] = CONNECTIONS[session.connection];
  return h(
    "aside.sidebar",
    h("a.brand", { href: "#/chains" }, brand()),
    h("nav.sections", { "aria-label": "Sections" }, sections.map(link)),
    h(
      "div.standing",
      isReadOnly() &&
        h(
          "span.badge.warn",
          { title: "Your token may look, but not change anything" },
          icon("lock"),
          "Read-only",
        ),
      session.instance && h("span.note.zone", `Signed in as ${session.instance.user}`),
      h("span.note.zone", `Times in ${browserZone}`),
      h("span.connection", { class: tone }, connection),
      button("Switch between light and dark", {
        icon: "theme",
        look: "bare",
        onclick: switchTheme,
      }),
      button("Keyboard shortcuts", { icon: "keyboard", look: "bare wide", onclick: showShortcuts }),
      button("Sign out", {
        icon: "leave",
        look: "bare",
        onclick: () => leaveWithConsent(() => signOut()),
      }),
    ),
  );
}

function reloadBanner() {
  const problems = session.instance?.reload_problems ?? [];
  return (
    problems.length > 0 &&
    callout(
      "warn",
      "The changed files were not loaded",
      h("p", "The last good config and plan are still running. Mend this and save again:"),
      h("pre", { tabindex: 0 }, problems.join("\n")),
    )
  );
}

function unservedBanner() {
  const unserved = session.groups.filter((group) => !group.workers && group.queued);
  const waits = ({ name, queued }) => `${plural(queued, "process", "processes")} in ${name}`;
  return (
    unserved.length > 0 &&
    callout(
      "warn",
      "Work is waiting with no live worker",
      h("p", `${unserved.map(waits).join(", ")}. `, h("a", { href: "#/nodes" }, "See the groups")),
    )
  );
}

function failure(error) {
  const [iconName, title] =
    error.status === 404 ? ["search", "Not found"] : ["warning", "This page could not be loaded"];
  return card({}, empty(iconName, title, error.message, button("Try again", { onclick: refresh })));
}
