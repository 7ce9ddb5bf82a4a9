// This daemon, the other nodes on its store, and the worker groups.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { NOTHING, number, plural } from "../core/format.js";
import { ago, callout, card, facts, heading, table, twoLines } from "../parts/blocks.js";
import { badge } from "../parts/status.js";

const NODE_COLUMNS = [
  {
    label: "Node",
    class: "clip grow",
    cell: (node) => twoLines(node.id, `${node.host}, pid ${node.pid}`),
  },
  { label: "Role", class: "snug", cell: (node) => node.role },
  { label: "State", class: "snug", cell: (node) => badge(node.state) },
  { label: "Groups", class: "clip wide", cell: (node) => node.groups.join(", ") || NOTHING },
  { label: "Running", class: "snug number", cell: (node) => number(node.running) },
  { label: "Version", class: "snug wide", cell: (node) => node.version },
  { label: "Started", class: "snug wide", cell: (node) => ago(node.started_at) },
];

const GROUP_COLUMNS = [
  { label: "Group", class: "clip grow", cell: (group) => group.name },
  {
    label: "Workers",
    class: "snug",
    cell: ({ workers }) =>
      workers
        ? badge("serving", plural(workers, "live worker"))
        : badge("unserved", "No live worker"),
  },
  { label: "Waiting", class: "snug number", cell: (group) => number(group.queued) },
];

export function nodesPage() {
  async function load() {
    const [instance, { nodes, groups }] = await Promise.all([get("instance"), get("nodes")]);
    return { instance, nodes, groups };
  }
  return { title: "Nodes", load, view, follows: () => true };
}

function view({ instance, nodes, groups }) {
  const { warnings } = instance;
  return [
    heading({ title: "Nodes" }),
    warnings.length > 0 &&
      callout(
        "warn",
        `${plural(warnings.length, "warning")} about the config and plan`,
        h("pre", { tabindex: 0 }, warnings.join("\n")),
      ),
    card(
      { title: "This daemon", note: instance.node },
      facts({
        Version: instance.version,
        Started: ago(instance.started_at),
        "Time zone": instance.timezone,
        Loaded: `${plural(instance.chains, "chain")}, ${plural(instance.monitors, "monitor")}`,
        Store: h("code.long", instance.store),
      }),
    ),
    card(
      { title: "Daemons and workers" },
      table(NODE_COLUMNS, nodes, (node) => node.id),
    ),
    groups.length > 0 &&
      card(
        {
          title: "Worker groups",
          note: !instance.cluster && "on one machine, the daemon serves them all",
        },
        table(GROUP_COLUMNS, groups, (group) => group.name),
      ),
  ];
}
