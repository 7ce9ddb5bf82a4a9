// One day of the forecast in detail.

import { spell } from "../core/dates.js";
import { h } from "../core/dom.js";
import { chainHref } from "../core/router.js";
import { card, empty } from "./blocks.js";
import { timeOf } from "./month-data.js";
import { mark } from "./status.js";

/** A line for each firing of one chain, or else a line for each chain. */
export function dayInDetail({ date, block, due }, isOneChain) {
  const lines = isOneChain
    ? (due[0]?.firings ?? []).map(firingLine)
    : due.map((one) => chainLine(one, date));
  const extent = block?.whole_day ? "All day: " : "Part of the day: ";
  return card(
    { title: spell(date, { weekday: "long", month: "long", day: "numeric" }) },
    block && h("p.day-block", h("strong", extent), block.reason),
    lines.length ? h("ol.firings", { tabindex: 0 }, lines) : empty("forecast", "Nothing is due"),
    isOneChain && due[0]?.isCut && h("footer", h("span.note", "More follow later in the day.")),
  );
}

function firingLine(firing) {
  return line(firing, !firing.runs, firing.runs ? "Runs" : "Skipped", firing.reason);
}

function chainLine({ chain, firings, isSkipped, count }, date) {
  const link = h("a", { href: chainHref(chain, { tab: "forecast", day: date }) }, chain);
  const remarks = [
    firings.length > 1 && `first of ${count}`,
    firings.find((one) => one.reason)?.reason,
  ];
  return line(firings[0], isSkipped, link, remarks.filter(Boolean).join(" · "));
}

function line(firing, isSkipped, label, remark) {
  return h(
    "li",
    mark(isSkipped ? "skipped" : "due"),
    h("b", timeOf(firing)),
    h("div", label, h("div.note", remark)),
  );
}
