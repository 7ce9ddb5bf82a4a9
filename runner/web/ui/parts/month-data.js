// Fetches a month of the forecast. Days and times are each chain's own, whatever the browser's zone.

import { get } from "../core/api.js";
import { addDays, dateOrToday, datesOfMonth, firstOfMonth } from "../core/dates.js";
import { path } from "../core/router.js";

/** For each chain and day, so that one that fires every second does not fill the answer. */
const MOST_FIRINGS = 48;
const KEEP_MS = 30_000;
const PAUSED = "the chain is paused";

/** What one chain has due on one day. If `isCut`, these are only the first of its firings. */
class Due {
  constructor([chain, firings]) {
    this.chain = chain;
    this.isCut = firings.length > MOST_FIRINGS;
    this.firings = firings.slice(0, MOST_FIRINGS);
    this.beginsSkipped = !firings.some((firing) => firing.runs);
    this.isSkipped = this.beginsSkipped && (!this.isCut || firings.at(-1).reason === PAUSED);
    this.count = `${this.firings.length}${this.isCut ? "+" : ""}`;
  }
}

/** The time of day as the daemon wrote it, which is in the chain's zone. */
export const timeOf = (firing) => firing.at.slice(11, 19).replace(/:00$/, "");

/** Loads the month of `query.day` for a chain, or for all, and keeps it while days are chosen. */
export function monthLoader(chain) {
  let kept = null;
  return async (query, zone) => {
    const first = firstOfMonth(dateOrToday(query.day, zone));
    if (kept?.first !== first || Date.now() > kept.until) {
      const days = await loadDays(datesOfMonth(first), chain);
      kept = { first, chain, zone, days, until: Date.now() + KEEP_MS };
    }
    return kept;
  };
}

async function loadDays(dates, chain) {
  const range = (from, last) => ({ from, to: addDays(last, 1) });
  const dueOn = async (date) => {
    const query = { chain, ...range(date, date), limit: MOST_FIRINGS + 1, outlook: true };
    const { firings } = await get("forecast", query);
    return [...Map.groupBy(firings, (firing) => firing.chain)].map((entry) => new Due(entry));
  };
  const dues = await Promise.all(dates.map(dueOn));
  // When the first firings of a day are skipped, the calendars say whether the rest are.
  const inDoubt = dues.flat().filter((one) => one.beginsSkipped && !one.isSkipped);
  const ids = new Set(chain ? [chain] : inDoubt.map((one) => one.chain));
  const blockedOf = async (id) => {
    const { days } = await get(path`chains/${id}/blocked-days`, range(dates[0], dates.at(-1)));
    return [id, days];
  };
  const blocked = new Map(await Promise.all([...ids].map(blockedOf)));
  return dates.map((date, index) => {
    const blockOf = (id) => blocked.get(id)?.find((day) => day.date === date);
    for (const one of dues[index]) {
      one.isSkipped ||= one.beginsSkipped && Boolean(blockOf(one.chain)?.whole_day);
    }
    return { date, block: blockOf(chain), due: dues[index] };
  });
}
