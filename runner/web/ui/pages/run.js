// One run: why it ended as it did, its processes, their output, its values and its children.

import { download, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, elapsed, NOTHING, number, plural } from "../core/format.js";
import { asText } from "../core/json.js";
import { chainHref, hrefWith, path, runHref } from "../core/router.js";
import { session } from "../core/session.js";
import { killButton, resumeButton, startButton } from "../parts/actions.js";
import { ago, at, callout, card, facts, heading, table, twoLines } from "../parts/blocks.js";
import { button, choices, offsetOf, pager, searchField } from "../parts/controls.js";
import { report } from "../parts/dialog.js";
import { graph } from "../parts/graph.js";
import { Log } from "../parts/log.js";
import { loadRuns, runTable, statusFilter } from "../parts/run-table.js";
import { badge, toneOf } from "../parts/status.js";
import { timeline } from "../parts/timeline.js";

const PAGE_SIZE = 100;
const MOST_FAILURES_NAMED = 3;
const FEWEST_TO_FILTER = 12;
const VERDICTS = {
  failed: "This run failed",
  killed: "This run was killed",
  skipped: "This firing was skipped",
  queued: "This run is waiting",
};

export function runPage({ id, signal }) {
  let run = null;
  let log = null;
  let search = "";

  signal.addEventListener("abort", () => log?.close());
  // A hidden tab gives its connection up, and the refresh on its return takes it again.
  document.addEventListener("visibilitychange", () => document.hidden && log?.close(), { signal });

  async function load(query) {
    const endedAt = run?.ended_at;
    run = await get(path`runs/${run?.id ?? id}`);
    const selected = run.processes.find((process) => process.id === query.process);
    if (!log || log.process !== selected?.id) {
      log?.close();
      log = new Log(run, selected?.id);
      log.filter(search);
    }
    const mayGrow = !log.hasEnded || !run.ended_at || run.ended_at !== endedAt;
    if (mayGrow && !signal.aborted && !document.hidden) log.open();
    const hasChildren = Object.keys(run.children).length > 0;
    return {
      run,
      log,
      selected,
      children: hasChildren && (await loadRuns(query, { parent: run.id, limit: 20 })),
    };
  }

  function view({ run, log, selected, children }, query) {
    const filter = searchField("Filter lines", {
      value: search,
      oninput: (event) => log.filter((search = event.target.value)),
    });
    const total = Object.values(run.children).reduce((sum, count) => sum + count, 0);
    return [
      header(run),
      verdict(run),
      summary(run),
      run.processes.length > 0 && [
        processes(run, selected, query),
        output(run, selected, log, filter),
      ],
      children &&
        card(
          { title: "Child runs", note: number(total), tools: statusFilter() },
          runTable(children, query),
        ),
      Object.keys(run.values).length > 0 && values(run),
    ];
  }

  const follows = (event) => event.run_id === run?.id || (event.is_child && !run?.ended_at);
  return { title: `Run ${id}`, load, view, follows };
}

function header(run) {
  const canResume = ["failed", "killed"].includes(run.status);
  return heading({
    title: [run.chain, " ", h("span.run-id", run.id)],
    trail: [
      ["Runs", "#/runs"],
      [run.chain, chainHref(run.chain)],
    ],
    status: badge(run.status),
    actions: [
      startButton(run.chain, ""),
      !run.ended_at && killButton(run),
      canResume && resumeButton(run),
    ],
  });
}

function verdict(run) {
  if (!run.reason || !VERDICTS[run.status]) return null;
  const failed = run.processes.filter((process) => process.status === "failed");
  const link = ({ id }) => h("a", { href: hrefWith({ process: id }) }, `Output of ${id}`);
  const title =
    run.count > 1 ? `${plural(run.count, "firing")} were skipped` : VERDICTS[run.status];
  return callout(
    toneOf(run.status),
    title,
    h("p.reason", run.reason),
    failed.length > 0 && h("p.links", failed.slice(0, MOST_FAILURES_NAMED).map(link)),
  );
}

function summary(run) {
  const link = (id) => h("a.code", { href: runHref(id) }, id);
  const isPunctual = Math.abs(new Date(run.started_at) - new Date(run.scheduled_at)) < 2000;
  const moment = (instant) => instant && twoLines(at(instant), ago(instant));
  return card(
    {},
    facts({
      Trigger: run.trigger,
      "Parent run": run.parent && twoLines(link(run.parent), run.parent_process),
      "Caused by": run.cause !== run.parent && run.cause && link(run.cause),
      Due: !isPunctual && moment(run.scheduled_at),
      Started: moment(run.started_at),
      Ended: run.started_at && moment(run.ended_at),
      Took: run.started_at && duration(elapsed(run)),
    }),
  );
}

function processes(run, selected, query) {
  const hrefOf = (id) => hrefWith({ process: id === selected?.id ? null : id });
  const byStatus = Map.groupBy(run.processes, (process) => process.status);
  const shown = query.only ? (byStatus.get(query.only) ?? []) : run.processes;
  const isGraph = query.view === "graph";
  const counted = [...byStatus].map(([value, { length }]) => ({ value, count: length }));
  const tools = [
    !isGraph &&
      run.processes.length >= FEWEST_TO_FILTER &&
      choices("segments", "only", [{ value: "", label: "All" }, ...counted], { offset: null }),
    choices("segments", "view", [{ value: "", label: "Timeline" }, { value: "graph" }]),
  ];
  const offset = offsetOf(query);
  return card(
    { title: "Processes", note: number(run.processes.length), tools },
    isGraph
      ? graph(run.processes, hrefOf, selected?.id)
      : [
          timeline(run, shown.slice(offset, offset + PAGE_SIZE), hrefOf, selected?.id),
          pager(offset, PAGE_SIZE, shown.length),
        ],
  );
}

function output(run, selected, log, filter) {
  const save = () =>
    report(download(path`runs/${run.id}/log`, { process: selected?.id }, `${run.id}.log`));
  const tools = [
    selected && button("All processes", { href: hrefWith({ process: null }) }),
    filter,
    button("Download the whole log", { icon: "download", look: "bare", onclick: save }),
  ];
  return card(
    {
      title: selected ? `Output of ${selected.id}` : "Output",
      note: selected ? selected.executor : "of all processes",
      tools,
    },
    selected?.attempts.length > 0 && attempts(selected),
    h(
      "div.console",
      {
        key: selected?.id,
        oncreate: selected && ((element) => element.scrollIntoView({ block: "nearest" })),
      },
      log.isCut &&
        h("p.console-note", "Earlier output is left out here. The download has all of it."),
      log.isEmpty &&
        h("p.console-note", log.hasEnded && run.ended_at ? "No output." : "No output yet."),
      log.element,
      !log.isFollowing && button("Go to the end", { icon: "down", onclick: () => log.goToEnd() }),
    ),
  );
}

function attempts(process) {
  const where = {
    label: "Node",
    class: "clip wide",
    cell: (attempt) => twoLines(attempt.node ?? NOTHING, attempt.worker_group),
  };
  const columns = [
    { label: "Attempt", class: "snug", cell: (attempt) => attempt.number },
    { label: "Status", class: "snug", cell: (attempt) => badge(attempt.status) },
    { label: "Result", class: "grow reason", cell: (attempt) => attempt.error ?? attempt.summary },
    ...(session.instance?.cluster ? [where] : []),
    {
      label: "Started",
      class: "snug wide",
      cell: ({ started_at, due_at }) => (started_at ? at(started_at) : ["due ", ago(due_at)]),
    },
    { label: "Took", class: "snug number", cell: (attempt) => duration(elapsed(attempt)) },
  ];
  return h(
    "div.attempts",
    table(columns, process.attempts, (attempt) => attempt.number),
  );
}

function values(run) {
  const columns = [
    { label: "Name", class: "clip code", cell: ([name]) => name },
    { label: "Value", class: "grow code", cell: ([, value]) => h("div.value", asText(value)) },
  ];
  return card(
    { title: "Values" },
    table(columns, Object.entries(run.values), ([name]) => name),
  );
}
