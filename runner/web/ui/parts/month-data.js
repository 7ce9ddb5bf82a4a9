// Fetches a month of the forecast. Days and times are each chain's own, whatever the browser's zone.

import { get } from "../core/api.js";
import { addDays, dateOrToday, datesOfMonth, firstOfMonth } from "../core/dates.js";
import { path } from "../core/router.js";

/** For each chain and day, so that one that fires every second does not fill the answer. */
const MOST_FIRINGS = 48;
const KEEP_MS = 30_000;

/** What one chain has due on one day. If `isCut`, these are only the first of its firings. */
class Due {
  constructor([chain, firings]) {
    this.chain = chain;
    this.isCut = firings.length > MOST_FIRINGS;
    this.firings = firings.slice(0, MOST_FIRINGS);
    this.isSkipped = !this.isCut && !firings.some((firing) => firing.runs);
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
  const [blocked, ...forecasts] = await Promise.all([
    chain && get(path`chains/${chain}/blocked-days`, range(dates[0], dates.at(-1))),
    ...dates.map((date) =>
      get("forecast", { chain, ...range(date, date), limit: MOST_FIRINGS + 1 }),
    ),
  ]);
  return dates.map((date, index) => {
    const byChain = Map.groupBy(forecasts[index].firings, (firing) => firing.chain);
    const block = blocked?.days.find((day) => day.date === date);
    return { date, block, due: [...byChain].map((entry) => new Due(entry)) };
  });
}
