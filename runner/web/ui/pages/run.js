// One run: why it ended as it did, its processes, their output, its values and its children.

import { download, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, elapsed, megabytes, NOTHING, number } from "../core/format.js";
import { asText } from "../core/json.js";
import { chainHref, hrefWith, path, queryString, runHref } from "../core/router.js";
import { session } from "../core/session.js";
import { killButton, startButton } from "../parts/actions.js";
import { ApprovalCards } from "../parts/approval.js";
import { ago, at, card, facts, heading, table, twoLines } from "../parts/blocks.js";
import { button, choices, offsetOf, pager, searchBox } from "../parts/controls.js";
import { report } from "../parts/dialog.js";
import { graph } from "../parts/graph.js";
import { Log } from "../parts/log.js";
import { itemProgress } from "../parts/process-kinds.js";
import { markDoneButton, rerunButton, resumeButton } from "../parts/redoing.js";
import { runNotes } from "../parts/run-notes.js";
import { loadRuns, runTable, statusFilter } from "../parts/run-table.js";
import { badge, runBadge } from "../parts/status.js";
import { timeline } from "../parts/timeline.js";

const PAGE_SIZE = 100;
const FEWEST_TO_FILTER = 12;

export function runPage({ id, signal }) {
  let run = null;
  let log = null;
  const approvals = new ApprovalCards();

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
    }
    log.filter(query.search ?? "");
    const mayGrow = !log.hasEnded || !run.ended_at || run.ended_at !== endedAt;
    if (mayGrow && !signal.aborted && !document.hidden) log.open();
    const hasChildren = Object.keys(run.children).length > 0;
    const filters = { parent: run.id, process: selected?.items ? selected.id : null, limit: 20 };
    return {
      run,
      log,
      selected,
      children: hasChildren && (await loadRuns(query, filters)),
    };
  }

  function view({ run, log, selected, children }, query) {
    const results = run.processes.filter((process) => process.result !== null);
    return [
      header(run),
      approvals.view(run.waiting_for ?? []),
      runNotes(run),
      summary(run),
      run.processes.length > 0 && [
        processes(run, selected, query),
        selected?.call || selected?.for_each ? delegated(run, selected) : output(run, selected, log),
      ],
      children && selected?.items && childRuns(run, selected, children, query),
      values("Results", [
        ...results.map(({ id, result }) => [id, result]),
        ...(run.result == null ? [] : [["The chain's result", run.result]]),
      ]),
      children && !selected?.items && childRuns(run, selected, children, query),
      values("Values", Object.entries(run.values)),
    ];
  }

  const follows = (event) => event.run_id === run?.id || (event.is_child && !run?.ended_at);
  return { title: `Run ${id}`, load, view, follows };
}

function header(run) {
  const canRerun = run.in_plan && run.started_at && run.ended_at && !run.parent;
  return heading({
    title: [run.chain, " ", h("span.run-id", run.id)],
    trail: [
      ["Runs", "#/runs"],
      [run.chain, run.in_plan ? chainHref(run.chain) : ownListing(run)],
    ],
    status: runBadge(run),
    actions: [
      run.in_plan && startButton(run.chain, ""),
      !run.ended_at && killButton(run),
      canRerun && rerunButton(run),
      run.can_resume && resumeButton(run),
    ],
  });
}

/** Where the siblings are of an item, or of a run whose chain is gone. */
function ownListing({ chain, parent, parent_process }) {
  return parent ? runHref(parent, { process: parent_process }) : `#/runs${queryString({ chain })}`;
}

function summary(run) {
  const link = (id) => h("a.code", { href: runHref(id) }, id);
  const isPunctual = Math.abs(new Date(run.started_at) - new Date(run.scheduled_at)) < 2000;
  const moment = (instant) => instant && twoLines(at(instant), ago(instant));
  return card(
    {},
    facts({
      Trigger: run.trigger,
      "Started by":
        run.started_by &&
        twoLines(run.started_by, h("a", { href: `#/audit?run=${run.id}` }, "Audit trail")),
      "Parent run": run.parent && twoLines(link(run.parent), run.parent_process),
      "Caused by": run.cause !== run.parent && run.cause && link(run.cause),
      Item: run.item,
      Due: !isPunctual && moment(run.scheduled_at),
      Started: moment(run.started_at),
      Ended: run.started_at && moment(run.ended_at),
      Took: run.started_at && duration(elapsed(run)),
      "Times out": !run.ended_at && moment(run.deadline),
    }),
  );
}

function processes(run, selected, query) {
  const hrefOf = (id) =>
    hrefWith({ process: id === selected?.id ? null : id, status: null, before: null });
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

function processTools(run, { id, status, final }) {
  const isUndone = ["failed", "killed", "pending"].includes(status);
  return [
    run.can_resume && isUndone && !final && markDoneButton(run, id),
    button("All processes", { href: hrefWith({ process: null }) }),
  ];
}

/** A call or a for_each, whose output is that of its child runs. */
function delegated(run, process) {
  const { id, call, called_run, items } = process;
  const link = call && h("a", { href: chainHref(call) }, call);
  const sentence = called_run
    ? ["It calls ", link, " in run ", h("a.code", { href: runHref(called_run) }, called_run), "."]
    : call && ["It calls ", link, process.for_each ? " for each item." : "."];
  return card(
    { title: id, tools: processTools(run, process) },
    process.attempts.length > 0 && attempts(process),
    h("p.remark", sentence, items && " Each item is a run, with its own output."),
  );
}

function childRuns(run, selected, page, query) {
  const { items } = selected ?? {};
  const total = Object.values(run.children).reduce((sum, count) => sum + count, 0);
  return card(
    {
      title: items ? `Items of ${selected.id}` : "Child runs",
      note: items ? itemProgress(items) : number(total),
      tools: statusFilter(items?.counts ?? run.children),
    },
    runTable(page, query, { withChain: !items }),
  );
}

function output(run, selected, log) {
  const delegating = run.processes
    .filter((process) => !selected && (process.items?.total || process.called_run))
    .map((process) => process.id);
  const save = () =>
    report(download(path`runs/${run.id}/log`, { process: selected?.id }, `${run.id}.log`));
  const tools = [
    selected && processTools(run, selected),
    searchBox("Filter lines", {}),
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
      delegating.length > 0 &&
        h("p.console-note", `The output of ${delegating.join(", ")} is in the child runs below.`),
      log.isEmpty &&
        !delegating.length &&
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
  const usage = [
    { label: "CPU", class: "snug number wide", cell: (attempt) => duration(attempt.cpu_seconds) },
    {
      label: "Memory",
      class: "snug number wide",
      cell: ({ peak_memory_bytes: bytes }) => (bytes ? megabytes(bytes) : NOTHING),
    },
  ];
  const columns = [
    { label: process.repeat ? "Round" : "Attempt", class: "snug", cell: (attempt) => attempt.number },
    { label: "Status", class: "snug", cell: (attempt) => badge(attempt.status) },
    { label: "Result", class: "grow reason", cell: (attempt) => attempt.error ?? attempt.summary },
    ...(session.instance?.cluster ? [where] : []),
    {
      label: "Started",
      class: "snug wide",
      cell: ({ started_at, due_at }) => (started_at ? at(started_at) : ["due ", ago(due_at)]),
    },
    { label: "Took", class: "snug number", cell: (attempt) => duration(elapsed(attempt)) },
    ...(process.attempts.some((attempt) => attempt.cpu_seconds !== null) ? usage : []),
  ];
  return h(
    "div.attempts",
    table(columns, process.attempts, (attempt) => attempt.number),
  );
}

function values(title, entries) {
  const columns = [
    { label: "Name", class: "clip code", cell: ([name]) => h("span", { title: name }, name) },
    { label: "Value", class: "grow code", cell: ([, value]) => h("div.value", asText(value)) },
  ];
  return (
    entries.length > 0 &&
    card(
      { title },
      table(columns, entries, ([name]) => name),
    )
  );
}
