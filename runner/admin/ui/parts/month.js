// A month of the forecast, with blocked days, and one day in detail. Days and times are each
// chain's own, whatever the browser's zone.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, plural } from "../core/format.js";
import { chainHref, path, setQuery } from "../core/router.js";
import { card, empty } from "./blocks.js";
import { button } from "./controls.js";
import { arrowKeys } from "./shortcuts.js";
import { mark } from "./status.js";

/** For each chain and day. One that fires every second must not fill the answer. */
const MOST_FIRINGS = 49;
const MOST_IN_A_CELL = 3;
const KEEP_MS = 30_000;
const DAY_MS = 86_400_000;

// A date is its ISO text, and is worked on as midnight UTC.
const addDays = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
const spell = (date, options) =>
  new Date(date).toLocaleDateString(undefined, { timeZone: "UTC", ...options });
const timeOf = ({ at }) => at.slice(11, 19).replace(/:00$/, "");
const onkeydown = arrowKeys("button", { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 });

function today(timeZone) {
  try {
    return new Date().toLocaleDateString("sv", { timeZone }); // Swedish dates are ISO dates
  } catch {
    return new Date().toLocaleDateString("sv"); // a zone that the browser does not know
  }
}

function chosenDay({ day }, zone) {
  return /^\d{4}-\d\d-\d\d$/.test(day) && Date.parse(day) ? addDays(day, 0) : today(zone);
}

/** Loads the month of `query.day` for a chain, or for all, and keeps it while days are chosen. */
export function monthLoader() {
  let kept = null;
  return async (query, chain, zone) => {
    const first = `${chosenDay(query, zone).slice(0, 7)}-01`;
    if (kept?.first !== first || kept.chain !== chain || Date.now() > kept.until) {
      kept = {
        first,
        chain,
        zone,
        days: await loadDays(first, chain),
        until: Date.now() + KEEP_MS,
      };
    }
    return kept;
  };
}

async function loadDays(first, chain) {
  const dates = Array.from({ length: 31 }, (_, index) => addDays(first, index)).filter((date) =>
    date.startsWith(first.slice(0, 7)),
  );
  const [blocked, ...forecasts] = await Promise.all([
    chain
      ? get(path`chains/${chain}/blocked-days`, { from: first, to: addDays(dates.at(-1), 1) })
      : { days: [] },
    ...dates.map((date) =>
      get("forecast", { chain, from: date, to: addDays(date, 1), limit: MOST_FIRINGS }),
    ),
  ]);
  return dates.map((date, index) => ({
    date,
    block: blocked.days.find((day) => day.date === date),
    firings: forecasts[index].firings,
  }));
}

/** `isShown(chain id)` leaves chains out of a month of all of them. */
export function month({ first, chain, zone, days }, query, isShown = () => true) {
  const chosen = chosenDay(query, zone);
  const shown = days.map((day) => ({
    ...day,
    firings: day.firings.filter((firing) => isShown(firing.chain)),
  }));
  const step = (label, iconName, day) =>
    button(label, {
      icon: iconName,
      look: "bare",
      onclick: () => setQuery({ day: `${day.slice(0, 7)}-01` }),
    });
  const tools = [
    step("Previous month", "left", addDays(first, -1)),
    button("Today", { onclick: () => setQuery({ day: null }) }),
    step("Next month", "right", addDays(first, 31)),
  ];
  const sinceMonday = (new Date(first).getUTCDay() + 6) % 7;
  const weekday = (index) =>
    h("span.weekday", spell(addDays(first, index - sinceMonday), { weekday: "short" }));
  const now = today(zone);
  const cell = (day) =>
    h(
      "button.day",
      {
        key: day.date,
        class: [
          day.block && (day.block.whole_day ? "blocked" : "part-blocked"),
          day.date < now && "past",
        ]
          .filter(Boolean)
          .join(" "),
        "data-date": day.date,
        tabindex: day.date === chosen ? 0 : -1,
        "aria-pressed": day.date === chosen,
        "aria-current": day.date === now && "date",
        onclick: () => setQuery({ day: day.date }),
      },
      h("span.date", Number(day.date.slice(8))),
      day.block && h("span.why", { title: day.block.reason }, day.block.reason),
      chips(day, chain),
    );
  const filler = (count) => Array.from({ length: count }, () => h("span.filler"));

  return h(
    "div.split",
    card(
      {
        title: spell(first, { month: "long", year: "numeric" }),
        note: chain ? zone : "in each chain's time zone",
        tools,
      },
      h(
        "div.month",
        { onkeydown },
        Array.from({ length: 7 }, (_, index) => weekday(index)),
        filler(sinceMonday),
        shown.map(cell),
        filler((42 - sinceMonday - days.length) % 7),
      ),
    ),
    dayInDetail(shown.find((day) => day.date === chosen) ?? shown[0], chain),
  );
}

/** The times of one chain, or else each chain with how often it runs. */
function chips({ firings }, chain) {
  const groups =
    chain && firings.length <= MOST_IN_A_CELL
      ? firings.map((firing) => [firing])
      : [...Map.groupBy(firings, (firing) => firing.chain).values()].sort(
          (one, other) => one.length - other.length,
        );
  const chip = (group) => {
    const running = group.filter((firing) => firing.runs);
    return h(
      "span.chip",
      { class: running.length ? "busy" : "quiet off" },
      h(
        "b",
        group.length === 1
          ? timeOf(group[0])
          : `${howMany(running.length ? running : group, group)}×`,
      ),
      !chain && group[0].chain,
    );
  };
  const more = groups.length - MOST_IN_A_CELL;
  return [
    groups.slice(0, MOST_IN_A_CELL).map(chip),
    more > 0 && h("span.note", `${number(more)} more`),
  ];
}

function howMany(some, ofAll) {
  return ofAll.length < MOST_FIRINGS ? some.length : `${Math.min(some.length, MOST_FIRINGS - 1)}+`;
}

function dayInDetail({ date, block, firings }, chain) {
  const byChain = [...Map.groupBy(firings, (firing) => firing.chain).values()];
  const isCut = byChain.some((group) => group.length >= MOST_FIRINGS);
  // Among several chains, one that fires often gets a single line.
  const lines = chain
    ? firings.map((firing) => [firing])
    : byChain.flatMap((group) =>
        group.length > MOST_IN_A_CELL ? [group] : group.map((firing) => [firing]),
      );
  const line = (group) => {
    const [firing] = group;
    const skipped = group.find((one) => !one.runs);
    const runs = group.filter((one) => one.runs);
    const often = group.length > 1 && runs.length > 0 && `First of ${howMany(runs, group)} runs`;
    return h(
      "li",
      mark(runs.length ? "due" : "skipped"),
      h("b", timeOf(runs[0] ?? firing)),
      h(
        "div",
        chain
          ? firing.runs
            ? "Runs"
            : "Skipped"
          : h("a", { href: chainHref(firing.chain, { tab: "forecast", day: date }) }, firing.chain),
        h("div.note", [often, (skipped ?? firing).reason].filter(Boolean).join(" · ")),
      ),
    );
  };
  return card(
    { title: spell(date, { weekday: "long", month: "long", day: "numeric" }) },
    block &&
      h(
        "p.day-block",
        h("strong", block.whole_day ? "Blocked: " : "Partly blocked: "),
        block.reason,
      ),
    lines.length
      ? h("ol.firings", { tabindex: chain ? 0 : null }, lines.map(line))
      : empty("forecast", "Nothing is due"),
    chain &&
      isCut &&
      h(
        "footer",
        h("span.note", `These are the first ${plural(firings.length, "firing")} of the day.`),
      ),
  );
}
