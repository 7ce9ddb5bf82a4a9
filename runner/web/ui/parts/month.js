// A month of the forecast as a calendar, with blocked days and their reasons.

import {
  addDays,
  dateOrToday,
  daysSinceMonday,
  firstOfMonth,
  spell,
  today,
} from "../core/dates.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { setQuery } from "../core/router.js";
import { card } from "./blocks.js";
import { button } from "./controls.js";
import { timeOf } from "./month-data.js";
import { dayInDetail } from "./month-day.js";
import { arrowKeys } from "./shortcuts.js";

const MOST_CHIPS = 3;

const onkeydown = arrowKeys("button", { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 });
const repeat = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** `isShown(chain id)` leaves chains out of a month of all of them. */
export function month({ first, chain, zone, days: all }, query, isShown = () => true) {
  const days = all.map((day) => ({ ...day, due: day.due.filter((one) => isShown(one.chain)) }));
  const [chosen, now, lead] = [dateOrToday(query.day, zone), today(zone), daysSinceMonday(first)];
  const chipsOf = chain ? times : chainNames(days);
  const weekday = (index) => spell(addDays(first, index - lead), { weekday: "short" });
  const title = spell(first, { month: "long", year: "numeric" });
  const note = chain ? zone : "in each chain's time zone";

  const grid = h(
    "div.month",
    { onkeydown },
    repeat(7, (index) => h("span.weekday", weekday(index))),
    repeat(lead, () => h("span.filler")),
    days.map((day) => cell(day, chosen, now, chipsOf(day))),
    repeat((42 - lead - days.length) % 7, () => h("span.filler")),
  );
  return h(
    "div.split",
    card({ title, note, tools: paging(first) }, grid),
    dayInDetail(days.find((day) => day.date === chosen) ?? days[0], Boolean(chain)),
  );
}

function paging(first) {
  const turnBy = (days) => () => setQuery({ day: firstOfMonth(addDays(first, days)) });
  return [
    button("Previous month", { icon: "left", look: "bare", onclick: turnBy(-1) }),
    button("Today", { onclick: () => setQuery({ day: null }) }),
    button("Next month", { icon: "right", look: "bare", onclick: turnBy(31) }),
  ];
}

function cell({ date, block }, chosen, now, chips) {
  const props = {
    key: date,
    class: block && (block.whole_day ? "blocked" : "part-blocked"),
    tabindex: date === chosen ? 0 : -1,
    onclick: () => setQuery({ day: date }),
    "data-date": date,
    "aria-pressed": date === chosen,
    "aria-current": date === now && "date",
  };
  return h(
    "button.day",
    props,
    h("span.date", { class: date < now && "past" }, Number(date.slice(8))),
    // The hatching says "blocked", and the cell has little room.
    block &&
      h("span.why", { title: block.reason }, block.reason.replace(/^blocked by calendar /, "")),
    chips,
  );
}

function chip(label, isSkipped) {
  return h("span.chip", { class: isSkipped ? "warn off" : "busy", title: label }, label);
}

function times({ due: [due] }) {
  if (!due) return null;
  if (due.firings.length > MOST_CHIPS) return chip(`${due.count} times`, due.isSkipped);
  return due.firings.map((firing) => chip(timeOf(firing), !firing.runs));
}

/** What makes a day unusual comes first: skips, then the chains that are due on the fewest days. */
function chainNames(days) {
  const daysOf = Map.groupBy(
    days.flatMap((day) => day.due),
    (due) => due.chain,
  );
  const rank = (due) => (due.isSkipped ? 0 : daysOf.get(due.chain).length);
  const isCrowded = daysOf.size > MOST_CHIPS;
  return ({ due }) => {
    const notable = due.filter((one) => !isCrowded || rank(one) < days.length);
    const named = notable.sort((one, other) => rank(one) - rank(other)).slice(0, MOST_CHIPS);
    const rest = due.length - named.length;
    return [
      named.map((one) => chip(one.chain, one.isSkipped)),
      rest > 0 && h("span.note", named.length ? `${rest} more` : plural(rest, "chain")),
    ];
  };
}
