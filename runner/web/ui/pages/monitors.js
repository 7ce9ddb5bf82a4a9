// Every monitor with its state and uptime.

import { h } from "../core/dom.js";
import { latency, percent } from "../core/format.js";
import { monitorHref } from "../core/router.js";
import { pauseButton } from "../parts/actions.js";
import { ago, rowTitle, twoLines } from "../parts/blocks.js";
import { listingPage } from "../parts/listing.js";
import { badge } from "../parts/status.js";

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
  return listingPage({
    kind: "monitor",
    title: "Monitors",
    columns: COLUMNS,
    states: ["down", "up", "unknown", "paused"],
    firstStep: "A monitor requests an address on a schedule, and alerts you when it goes down.",
  });
}

function uptime({ uptime: share }) {
  const gauge =
    share != null && h("span.gauge.wide", h("span", { style: { width: `${100 * share}%` } }));
  return h("div.with-mark", gauge, percent(share));
}
