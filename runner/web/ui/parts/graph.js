// A chain's processes and what each waits for, coloured by how a run stands.

import { h } from "../core/dom.js";
import { duration, longestId } from "../core/format.js";
import { chainHref, runHref } from "../core/router.js";
import { layOut } from "./graph-layout.js";
import { traitsOf, withFinallyLast } from "./process-kinds.js";
import { arrowKeys } from "./shortcuts.js";
import { mark, toneOf } from "./status.js";

// Lines are drawn in cells, which the style sheet stretches to the room there is.
/** The share of a cell's width that its box takes. */
const BOX = 0.8;
const GAP = 1 - BOX;

const drawn = new WeakMap();
const onkeydown = arrowKeys(".node", { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 });

/** Described once for each list of processes, as there may be thousands. */
export function graph(processes, hrefOf, selected) {
  if (!drawn.has(processes)) drawn.set(processes, describe(processes, hrefOf, selected));
  return drawn.get(processes);
}

function describe(processes, hrefOf, selected) {
  const { places, edges, columns, rows } = layOut(withFinallyLast(processes));
  const byId = new Map(processes.map((process) => [process.id, process]));
  const notable =
    byId.get(selected) ?? processes.find(({ status }) => ["failed", "running"].includes(status));
  const entry = notable?.id ?? places.keys().next().value;

  const node = ([id, { column, row }]) => {
    const process = byId.get(id);
    const { name, executor, status = "pending", attempts = [], call, called_run } = process;
    const traits = traitsOf(process);
    const took = attempts.at(-1)?.seconds;
    const detail = [
      ...(traits.length ? traits : [executor]),
      took != null && duration(took),
      attempts.length > 1 && !process.repeat && `${attempts.length} attempts`,
    ].filter(Boolean);
    const called = called_run ? runHref(called_run) : call && !process.items && chainHref(call);
    const props = {
      key: id,
      class: `${toneOf(status)} is-${status}${process.for_each ? " stack" : ""}`,
      href: called || hrefOf(id),
      title: [name === id ? id : `${id}: ${name}`, ...detail].join(" · "),
      tabindex: id === entry ? 0 : -1,
      "aria-current": id === selected,
      style: { "--column": column, "--row": row },
      oncreate: id === entry && bringIntoView,
    };
    return h(
      "a.node",
      props,
      mark(status),
      h("strong.tail", h("bdi", id)),
      h("span.note", detail.join(" · ")),
    );
  };
  const line = ({ from, to, test }) => {
    const isOnSuccess = test.endsWith("end");
    const { status } = byId.get(to);
    const wasTaken = status && !["pending", "ignored"].includes(status);
    const looks = [!isOnSuccess && "conditional", wasTaken && "taken"].filter(Boolean).join(" ");
    return h(
      "path",
      { class: looks, d: route(places.get(from), places.get(to)) },
      !isOnSuccess && h("title", `${to} waits for ${test} of ${from}`),
    );
  };

  const style = {
    "--columns": columns - GAP,
    "--rows": rows,
    "--box": BOX,
    "--id": longestId(processes),
  };
  return h(
    "div.graph",
    { role: "group", "aria-label": "Graph of what waits for what", tabindex: -1, onkeydown },
    h(
      "div.cells",
      { style },
      h(
        "svg",
        { viewBox: `0 0 ${columns - GAP} ${rows}`, preserveAspectRatio: "none" },
        edges.map(line),
      ),
      [...places].map(node),
    ),
  );
}

/** A line that skips columns runs between two rows, so that it never passes behind a box. */
function route(from, to) {
  const [left, right] = [from.column + BOX, to.column];
  const [start, end] = [from.row + 0.5, to.row + 0.5];
  const bend = (x, y1, y2) => `C${x + GAP / 2} ${y1} ${x + GAP / 2} ${y2} ${x + GAP} ${y2}`;
  if (to.column === from.column + 1) return `M${left} ${start}${bend(left, start, end)}`;
  const lane = to.row + (from.row > to.row || to.row === 0 ? 1 : 0);
  return `M${left} ${start}${bend(left, start, lane)}H${right - GAP}${bend(right - GAP, lane, end)}`;
}

function bringIntoView(node) {
  const frame = node.closest(".graph");
  const beyond = (offset, size, room) => (offset + 2 * size > room ? offset - room / 2 : 0);
  frame.scrollLeft = beyond(node.offsetLeft, node.offsetWidth, frame.clientWidth);
  frame.scrollTop = beyond(node.offsetTop, node.offsetHeight, frame.clientHeight);
}
