// Every monitor with its state and uptime.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { latency, percent } from "../core/format.js";
import { monitorHref } from "../core/router.js";
import { pauseButton } from "../parts/actions.js";
import { ago, card, empty, heading, rowTitle, table, twoLines } from "../parts/blocks.js";
import { offsetOf, pager, searchBox, stateFilter, writeButton } from "../parts/controls.js";
import { disabledTable, loadDisabled } from "../parts/disabled.js";
import { badge } from "../parts/status.js";

const PAGE_SIZE = 50;

const COLUMNS = [
  {
    label: "Monitor",
    class: "clip grow",
    cell: (one) => rowTitle(one.name || one.id, monitorHref(one.id), one.endpoint),
  },
  { label: "State", class: "snug", cell: (one) => badge(one.state) },
  { label: "Uptime", class: "snug", cell: uptime },
  { label: "Latency", class: "snug number wide", cell: (one) => latency(one.latency_ms) },
  {
    label: "Last check",
    class: "clip roomy wide",
    cell: (one) => twoLines(ago(one.checked_at), one.error ?? (one.code && `status ${one.code}`)),
  },
  {
    label: "",
    class: "snug wide",
    cell: ({ id, state }) => pauseButton(id, state === "paused", "bare"),
  },
];

export function monitorsPage() {
  return { title: "Monitors", load, view, follows: (event) => !event.process };
}

async function load(query) {
  const { search, state } = query;
  if (state !== "disabled")
    return get("monitors", { search, state, offset: offsetOf(query), limit: PAGE_SIZE });
  return {
    ...(await get("monitors", { search, limit: 1 })),
    disabled: await loadDisabled("monitor", search),
  };
}

function view({ monitors, counts, total, disabled }, query) {
  const add = writeButton("New monitor", { icon: "plus", look: "primary", href: "#/new/monitor" });
  const nothing =
    query.search || query.state
      ? empty("search", "No monitor matches", "Try other words, or another state.")
      : empty(
          "monitors",
          "No monitors yet",
          "A monitor requests an address on a schedule, and alerts you when it goes down.",
        );
  return [
    heading({ title: "Monitors", actions: add }),
    h(
      "div.toolbar",
      stateFilter(counts, ["down", "up", "unknown", "paused"], { value: "disabled" }),
      searchBox("Search monitors"),
    ),
    card(
      {},
      disabled
        ? disabledTable("monitor", disabled)
        : [
            total ? table(COLUMNS, monitors, (one) => one.id) : nothing,
            pager(offsetOf(query), PAGE_SIZE, total),
          ],
    ),
  ];
}

function uptime({ uptime: share }) {
  const gauge =
    share != null && h("span.gauge.wide", h("span", { style: { width: `${100 * share}%` } }));
  return h("div.with-mark", gauge, percent(share));
}
