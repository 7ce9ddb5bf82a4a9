// A searchable, paged list of chains or monitors, with a tab for the disabled ones.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { card, empty, heading, table } from "./blocks.js";
import { offsetOf, pager, searchBox, stateFilter, writeButton } from "./controls.js";
import { disabledTable, loadDisabled } from "./disabled.js";

const PAGE_SIZE = 50;

// `filters` go with every request. `firstStep` is the advice when there is nothing to list.
// `tools(page)` are more buttons for the heading.
export function listingPage({ kind, title, columns, states, firstStep, filters = {}, tools }) {
  const plural = `${kind}s`;

  async function load(query) {
    const { search, state } = query;
    if (state !== "disabled")
      return get(plural, { search, ...filters, state, offset: offsetOf(query), limit: PAGE_SIZE });
    return {
      ...(await get(plural, { search, ...filters, limit: 1 })),
      disabled: await loadDisabled(kind, search),
    };
  }

  function view({ [plural]: rows, total, disabled, ...page }, query) {
    const add = writeButton(`New ${kind}`, {
      icon: "plus",
      look: "primary",
      needs: "full",
      href: `#/new/${kind}`,
    });
    const nothing =
      query.search || query.state
        ? empty("search", `No ${kind} matches`, "Try other words, or another state.")
        : empty(plural, `No ${plural} yet`, firstStep);
    return [
      heading({ title, actions: [tools?.(page), add] }),
      h(
        "div.toolbar",
        stateFilter(page, states, { value: "disabled" }),
        searchBox(`Search ${plural}`),
      ),
      card(
        {},
        disabled
          ? disabledTable(kind, disabled)
          : [
              total ? table(columns, rows, (row) => row.id) : nothing,
              pager(offsetOf(query), PAGE_SIZE, total),
            ],
      ),
    ];
  }

  return { title, load, view, follows: (event) => !event.process };
}
