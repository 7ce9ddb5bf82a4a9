// What ran, across all chains.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, runHref, setQuery } from "../core/router.js";
import { card, heading } from "../parts/blocks.js";
import { checkbox, searchField } from "../parts/controls.js";
import { filterField } from "../parts/filters.js";
import { loadRuns, runTable, statusFilter } from "../parts/run-table.js";

const MOST_SUGGESTED = 200;

export function runsPage() {
  let chainIds = null;
  async function load(query) {
    chainIds ??= (await get("chains", { limit: MOST_SUGGESTED })).chains.map(({ id }) => id);
    return { chainIds, ...(await loadRuns(query, { chain: query.chain, quiet: query.quiet })) };
  }
  return { title: "Runs", load, view, follows: (event) => !event.process };
}

function view(page, query) {
  const openRun = ({ key, target }) =>
    key === "Enter" && target.value.trim() && go(runHref(target.value.trim()));
  return [
    heading({
      title: query.chain ? `Runs of ${query.chain}` : "Runs",
      trail: query.chain && [["Runs", "#/runs"]],
      actions: searchField("Open a run by its id", { onkeydown: openRun }),
    }),
    h(
      "div.toolbar",
      statusFilter(),
      filterField("Only this chain", "chain", page.chainIds),
      checkbox("Passing checks and quiet chains too", {
        checked: Boolean(query.quiet),
        onchange: (event) => setQuery({ quiet: event.target.checked || null, before: null }),
      }),
    ),
    card({}, runTable(page, query)),
  ];
}
