// One chain: its graph, its runs, its forecast and its definition.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { pretty } from "../core/json.js";
import { chainHref, currentRoute, monitorHref, path, runHref } from "../core/router.js";
import {
  backfillButton,
  disableButton,
  editButtons,
  pauseButton,
  startButton,
} from "../parts/actions.js";
import { ago, at, callout, card, facts, heading, twoLines } from "../parts/blocks.js";
import { button, choices } from "../parts/controls.js";
import { durationsCard, RUNS_PLOTTED } from "../parts/durations.js";
import { graph } from "../parts/graph.js";
import { monthLoader } from "../parts/month-data.js";
import { month } from "../parts/month.js";
import { pauseUntilButton } from "../parts/pausing.js";
import { linkedReason, waits } from "../parts/run-notes.js";
import { loadRuns, runTable, statusFilter } from "../parts/run-table.js";
import { badge, historyBars, statusOf } from "../parts/status.js";
import { whyCard } from "../parts/why.js";

const HISTORY = 20;
const TABS = [
  { value: "", label: "Overview" },
  ...["why", "forecast", "definition"].map((value) => ({ value })),
];

export function chainPage({ id }) {
  const loadMonth = monthLoader(id);

  async function load(query) {
    const chain = await get(path`chains/${id}`);
    if (query.tab === "forecast")
      return { chain, forecast: await loadMonth(query, scheduleZone(chain) ?? chain.timezone) };
    if (query.tab === "why")
      return { chain, why: await get(path`chains/${id}/why`, { for: query.for }) };
    if (query.tab === "definition") return { chain };
    const latest = chain.recent.find((run) => run.status === "running") ?? chain.last_run;
    const [run, runs, plotted] = await Promise.all([
      latest && get(path`runs/${latest.id}`),
      loadRuns(query, { chain: id, limit: 20 }),
      get("runs", { chain: id, limit: RUNS_PLOTTED }),
    ]);
    // The graph is today's, even if the run began with another definition.
    const progress = new Map(run?.processes.map((process) => [process.id, process]));
    const processes = chain.processes.map((process) => ({
      ...progress.get(process.id),
      ...process,
    }));
    return { chain, run, runs, processes, plotted: plotted.runs };
  }

  // What it waits for may be any other chain.
  const follows = (event) => event.chain === id || currentRoute().query.tab === "why";
  return { title: id, load, view, follows };
}

const scheduleZone = (chain) => chain.triggers.find((trigger) => trigger.timezone)?.timezone;

function view(data, query) {
  const { chain } = data;
  return [
    heading({
      title: chain.id,
      trail: [["Chains", "#/chains"]],
      status: badge(chain.state),
      about: [chain.name !== chain.id && chain.name, chain.description].filter(Boolean).join(" · "),
      actions: [
        chain.kind === "monitor" &&
          button("Monitor", { icon: "monitors", href: monitorHref(chain.id) }),
        chain.stored && editButtons(`${chain.kind}s`, chain.id),
        chain.stored && disableButton(`${chain.kind}s`, chain.id),
        scheduleZone(chain) && backfillButton(chain.id, scheduleZone(chain)),
        pauseButton(chain.id, chain.paused),
        !chain.paused && pauseUntilButton(chain.id),
        startButton(chain.id),
      ],
    }),
    notice(chain),
    data.run && waits(data.run.waiting, "A run is waiting"),
    summary(chain),
    choices("tabs", "tab", TABS),
    tab(data, query),
  ];
}

function tab(data, query) {
  if (data.forecast) return month(data.forecast, query);
  if (data.why) return whyCard(data.why);
  return data.runs ? overview(data, query) : definition(data.chain);
}

function notice({ paused, paused_at, paused_until, last_run: last, triggers }) {
  const outage = ({ id, down_since, problem }) =>
    callout("bad", [`The source of ${id} went down `, ago(down_since)], h("p.reason", problem));
  return [
    triggers.filter((trigger) => trigger.problem).map(outage),
    paused &&
      callout(
        "warn",
        ["Paused ", ago(paused_at), paused_until && [", until ", at(paused_until)]],
        h("p", "Firings are skipped, and queued runs wait."),
      ),
    last?.status === "failed" &&
      callout(
        "bad",
        ["The last run failed ", ago(last.ended_at)],
        linkedReason(last.reason),
        h("p", h("a", { href: runHref(last.id) }, "See its output, or resume it")),
      ),
    last &&
      statusOf(last) === "partial" &&
      callout(
        "warn",
        ["The last run left work undone ", ago(last.ended_at)],
        linkedReason(last.reason),
        h("p", h("a", { href: runHref(last.id, { status: "failed" }) }, "See what failed")),
      ),
  ];
}

function summary(chain) {
  const link = ({ chain: id, process }) =>
    h("div", h("a", { href: chainHref(id) }, id), process && h("span.note", ` at ${process}`));
  const links = (linked) => linked.length > 0 && h("div.few", linked.map(link));
  const triggers = chain.triggers.map(({ type, description, timezone }) =>
    h("div", { title: type }, description, timezone && h("div.note", timezone)),
  );
  return card(
    {},
    facts({
      Triggers: triggers.length
        ? triggers
        : !chain.depends_on.length && !chain.called_by.length && "By hand only",
      "Called by": links(chain.called_by.map((id) => ({ chain: id }))),
      "Runs after": links(chain.depends_on),
      Starts: links(chain.followers),
      "Next run": chain.next_run && twoLines(ago(chain.next_run), at(chain.next_run)),
      Now:
        chain.running + chain.queued > 0 &&
        `${number(chain.running)} running, ${number(chain.queued)} queued`,
      Results: twoLines(`${number(chain.successes)} succeeded`, `${number(chain.failures)} failed`),
      "Recent runs": historyBars(chain.recent.slice(0, HISTORY), HISTORY),
    }),
  );
}

function overview({ chain, run, runs, processes, plotted }, query) {
  const note = run && [
    run.ended_at ? "as in the last run, " : "live, in run ",
    h("a.code", { href: runHref(run.id) }, run.id),
  ];
  const ran = new Set(run?.processes.map((process) => process.id));
  const hrefOf = (process) =>
    ran.has(process) ? runHref(run.id, { process }) : chainHref(chain.id, { tab: "definition" });
  return [
    card({ title: "Processes", note }, graph(processes, hrefOf)),
    durationsCard(plotted),
    card({ title: "Runs", tools: statusFilter() }, runTable(runs, query, { withChain: false })),
  ];
}

function definition({ file, document }) {
  const note = file ? `written in ${file}: edit it there` : "kept in the store";
  return card({ title: "Definition", note }, h("pre.document", { tabindex: 0 }, pretty(document)));
}
