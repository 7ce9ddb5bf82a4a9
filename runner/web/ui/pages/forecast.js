// What will run in a month, for all chains or for those that a search finds.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { chainHref } from "../core/router.js";
import { ago, callout, card, empty, heading, rowTitle, table } from "../parts/blocks.js";
import { searchBox } from "../parts/controls.js";
import { monthLoader } from "../parts/month-data.js";
import { month } from "../parts/month.js";

/** With more chains and monitors than this, a month of all is neither quick nor readable. */
const MOST_AT_ONCE = 100;

export function forecastPage() {
  const loadMonth = monthLoader();

  async function load(query) {
    const [instance, { chains, total }] = await Promise.all([
      get("instance"),
      get("chains", { search: query.search, monitors: false, limit: MOST_AT_ONCE }),
    ]);
    const fits = instance.chains + instance.monitors <= MOST_AT_ONCE;
    return { chains, total, forecast: fits && (await loadMonth(query, instance.timezone)) };
  }

  return { title: "Forecast", load, view };
}

function view({ chains, total, forecast }, query) {
  const found = new Set(chains.map((chain) => chain.id));
  const paused = chains.filter((chain) => chain.paused).map((chain) => chain.id);
  const about = forecast
    ? "What the schedules will start, and what calendars hold back."
    : "This project is too large for one calendar. Choose a chain to see its month.";
  return [
    heading({ title: "Forecast", about, actions: searchBox("Search chains") }),
    forecast &&
      paused.length > 0 &&
      callout(
        "warn",
        "Paused chains are struck through, and will not run until they are unpaused",
        h("p", paused.join(", ")),
      ),
    forecast ? month(forecast, query, (id) => found.has(id)) : chooser(chains, total),
  ];
}

function chooser(chains, total) {
  const columns = [
    {
      label: "Chain",
      class: "clip grow",
      cell: ({ id, description }) => rowTitle(id, chainHref(id, { tab: "forecast" }), description),
    },
    { label: "Next run", class: "snug", cell: (chain) => ago(chain.next_run) },
  ];
  return card(
    {},
    total ? table(columns, chains, (chain) => chain.id) : empty("search", "No chain matches"),
    total > chains.length &&
      h(
        "footer",
        h("span.note", `Search to find the other ${plural(total - chains.length, "chain")}.`),
      ),
  );
}
