// A monitor's latency over time, with its failed checks marked.

import { h } from "../core/dom.js";
import { dateTime, latency } from "../core/format.js";
import { runHref } from "../core/router.js";

/** `checks` are newest first. Coordinates are percentages of the plot. */
export function latencyPlot(checks, label = `Latency of ${checks.length} checks`) {
  const ordered = checks.toReversed();
  const [first, last] = [ordered[0], ordered.at(-1)].map((check) => Date.parse(check.at));
  const top = roundUp(Math.max(1, ...ordered.map((check) => check.latency_ms ?? 0)));
  const x = (check) =>
    last > first ? (100 * (Date.parse(check.at) - first)) / (last - first) : 50;
  const y = (check) => 100 - (100 * (check.latency_ms ?? 0)) / top;
  const timed = ordered.filter((check) => check.latency_ms != null);
  const line = timed.map((check) => `${x(check)},${y(check)}`).join(" ");

  const point = (check) =>
    h("a.point", {
      key: check.run_id,
      class: `${check.ok ? "busy" : "bad"} ${x(check) > 50 ? "late" : "early"}`,
      href: runHref(check.run_id),
      tabindex: -1, // the table below has the same checks
      "data-tip": [dateTime(check.at), latency(check.latency_ms), check.code]
        .filter(Boolean)
        .join(" · "),
      style: {
        left: `${x(check)}%`,
        width: `${Math.min(3, 100 / ordered.length)}%`,
        "--y": `${y(check)}%`,
      },
    });

  const failed = checks.filter((check) => !check.ok).length;
  return h(
    "div.plot",
    { role: "img", "aria-label": `${label}, of which ${failed} failed` },
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", value ? latency(value) : "0")),
    ),
    h(
      "div.area",
      timed.length > 1 &&
        h(
          "svg",
          { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
          h("polygon", { points: `${x(timed[0])},100 ${line} ${x(timed.at(-1))},100` }),
          h("polyline", { points: line }),
        ),
      ordered.map(point),
    ),
    h("div.dates", h("span", dateTime(first)), h("span", dateTime(last))),
  );
}

/** The next round number of milliseconds, minutes or hours, whose half is round too. */
function roundUp(value) {
  const unit = [3_600_000, 60_000, 1].find((size) => value >= size);
  const power = unit * 10 ** Math.floor(Math.log10(value / unit));
  return power * [2, 4, 6, 8, 10].find((factor) => power * factor >= value);
}
