// What ran, across all chains.

import { h } from "../core/dom.js";
import { go, runHref, setQuery } from "../core/router.js";
import { card, heading } from "../parts/blocks.js";
import { checkbox, searchField } from "../parts/controls.js";
import { loadRuns, runTable, statusFilter } from "../parts/run-table.js";

export function runsPage() {
  const load = (query) => loadRuns(query, { chain: query.chain, quiet: query.quiet });
  return { title: "Runs", load, view, follows: (event) => !event.process };
}

function view(page, query) {
  const openRun = ({ key, target }) =>
    key === "Enter" && target.value.trim() && go(runHref(target.value.trim()));
  return [
    heading({
      title: query.chain ? `Runs of ${query.chain}` : "Runs",
      trail: query.chain && [["Runs", "#/runs"]],
    }),
    h(
      "div.toolbar",
      statusFilter(),
      checkbox("Passing checks and quiet chains too", {
        checked: Boolean(query.quiet),
        onchange: (event) => setQuery({ quiet: event.target.checked || null, before: null }),
      }),
      searchField("Open a run by its id", { onkeydown: openRun }),
    ),
    card({}, runTable(page, query)),
  ];
}
