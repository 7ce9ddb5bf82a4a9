// Calendar dates. A date is its ISO text, and is worked on as midnight UTC.

const DAY_MS = 86_400_000;

export function addDays(date, days) {
  return new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
}

export const firstOfMonth = (date) => `${date.slice(0, 7)}-01`;
export const daysSinceMonday = (date) => (new Date(date).getUTCDay() + 6) % 7;

export function datesOfMonth(first) {
  const dates = Array.from({ length: 31 }, (_, index) => addDays(first, index));
  return dates.filter((date) => firstOfMonth(date) === first);
}

export function spell(date, options) {
  return new Date(date).toLocaleDateString(undefined, { timeZone: "UTC", ...options });
}

export function today(timeZone) {
  try {
    return new Date().toLocaleDateString("sv", { timeZone }); // Swedish dates are ISO dates
  } catch {
    return new Date().toLocaleDateString("sv"); // a zone that the browser does not know
  }
}

/** What was written, if it is a date, and otherwise today. */
export function dateOrToday(written, timeZone) {
  const isDate = /^\d{4}-\d\d-\d\d$/.test(written) && !Number.isNaN(Date.parse(written));
  return isDate ? addDays(written, 0) : today(timeZone);
}
