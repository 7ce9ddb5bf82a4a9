// For an address that no page has.

import { h } from "../core/dom.js";
import { card, empty } from "../parts/blocks.js";

export function missingPage() {
  const view = () =>
    card(
      {},
      empty("search", "There is no such page", h("a", { href: "#/chains" }, "Go to the chains")),
    );
  return { title: "Not found", view };
}
