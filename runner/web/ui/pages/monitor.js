// One monitor: its uptime, its latency over time, and its checks.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { dateTime, latency, NOTHING, percent, plural } from "../core/format.js";
import { path, runHref } from "../core/router.js";
import { disableButton, editButtons, pauseButton } from "../parts/actions.js";
import {
  ago,
  callout,
  card,
  empty,
  facts,
  heading,
  rowTitle,
  table,
  twoLines,
} from "../parts/blocks.js";
import { offsetOf, pager, writeButton } from "../parts/controls.js";
import { report } from "../parts/dialog.js";
import { latencyPlot } from "../parts/latency.js";
import { badge } from "../parts/status.js";

const PLOTTED = 200;
const PAGE_SIZE = 20;

const COLUMNS = [
  { label: "Result", class: "snug", cell: (check) => badge(check.ok ? "up" : "down") },
  {
    label: "Checked",
    class: "snug",
    cell: (check) => rowTitle(dateTime(check.at), runHref(check.run_id)),
  },
  { label: "Status", class: "snug number wide", cell: (check) => check.code ?? NOTHING },
  { label: "Latency", class: "snug number", cell: (check) => latency(check.latency_ms) },
  {
    label: "Reply",
    class: "clip grow wide",
    cell: ({ error, summary }) => h("span.note", { title: error ?? summary }, error ?? summary),
  },
];

export function monitorPage({ id }) {
  async function load() {
    const where = path`monitors/${id}`;
    const [monitor, { checks }] = await Promise.all([
      get(where),
      get(`${where}/checks`, { limit: PLOTTED }),
    ]);
    return { monitor, checks };
  }
  return { title: id, load, view, follows: (event) => event.chain === id && !event.process };
}

function view({ monitor, checks }, query) {
  const { id, state } = monitor;
  const checkNow = () => report(post(path`chains/${id}/start`), "A check is started");
  const offset = offsetOf(query);
  return [
    heading({
      title: monitor.name || id,
      trail: [["Monitors", "#/monitors"]],
      status: badge(state),
      about: monitor.description,
      actions: [
        monitor.stored && [editButtons("monitors", id), disableButton("monitors", id)],
        pauseButton(id, state === "paused"),
        writeButton("Check now", { icon: "play", look: "primary", onclick: checkNow }),
      ],
    }),
    state === "down" &&
      callout(
        "bad",
        ["The last check failed ", ago(monitor.checked_at)],
        h("p.reason", monitor.error),
      ),
    card(
      {},
      facts({
        Uptime: twoLines(
          h("span.figure", percent(monitor.uptime)),
          `of ${plural(monitor.checks, "check")}`,
        ),
        Latency: twoLines(
          h("span.figure", latency(monitor.latency_ms)),
          monitor.checked_at && ago(monitor.checked_at),
        ),
        Schedule: h("code", monitor.schedule),
        "Next check": ago(monitor.next_run),
        Request: h("code.long", `${monitor.method.toUpperCase()} ${monitor.endpoint}`),
      }),
    ),
    checks.length === 0
      ? card({}, empty("monitors", "Not checked yet", "The first check comes with its schedule."))
      : [
          card(
            { title: "Latency", note: `the last ${plural(checks.length, "check")}` },
            latencyPlot(checks),
          ),
          card(
            { title: "Checks" },
            table(COLUMNS, checks.slice(offset, offset + PAGE_SIZE), (check) => check.run_id),
            pager(offset, PAGE_SIZE, checks.length),
          ),
        ],
  ];
}
