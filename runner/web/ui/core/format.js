// Numbers, times and durations in words. Times are in the browser's zone.

const formatOf = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
const CLOCK = formatOf(TIME);
const THIS_YEAR = formatOf({ month: "short", day: "numeric", ...TIME });
const OTHER_YEAR = formatOf({ year: "numeric", month: "short", day: "numeric", ...TIME });
const NUMBER = new Intl.NumberFormat();
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const NOTHING = "—";
export const browserZone = CLOCK.resolvedOptions().timeZone;

export const number = (value) => NUMBER.format(value);
export const plural = (count, noun, many = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : many}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("_", " ");
/** How many characters the longest id has, for a style sheet to make room. */
export const longestId = (things) => things.reduce((most, { id }) => Math.max(most, id.length), 0);
export const clock = (instant) => CLOCK.format(new Date(instant));

export function dateTime(instant) {
  const date = new Date(instant);
  return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : OTHER_YEAR).format(date);
}

/** `40 ms`, `3.2 s`, `4 min 10 s` */
export function duration(seconds) {
  if (seconds == null) return NOTHING;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  const index = UNITS.findIndex(([, size]) => whole >= size);
  const [[unit, size], [smallUnit, smallSize] = []] = UNITS.slice(index);
  const rest = Math.floor((whole % size) / smallSize);
  return `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${smallUnit}` : ""}`;
}

/** `3 min ago`, `in 2 h` */
export function relative(instant) {
  const ahead = (new Date(instant) - Date.now()) / 1000;
  if (Math.abs(ahead) < 1) return "now";
  // "1 d" would stand for anything up to 47 hours, so a unit is used from two of it.
  const [unit, size] = UNITS.find(([, one]) => Math.abs(ahead) >= 2 * one) ?? UNITS.at(-1);
  const amount = `${Math.round(Math.abs(ahead) / size)} ${unit}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

/** How long a run or an attempt took, or has taken so far. */
export function elapsed({ started_at, ended_at, seconds }) {
  if (!started_at || ended_at) return seconds;
  return Math.max(0, Math.round((Date.now() - new Date(started_at)) / 1000));
}

/** Rounded down, so that only a perfect record reads 100%. */
export function percent(share) {
  return share == null ? NOTHING : `${Math.floor(share * 10_000 + 1e-6) / 100}%`;
}

export const megabytes = (bytes) => `${number(Math.round(bytes / 2 ** 20))} MB`;

export const latency = (milliseconds) =>
  milliseconds == null ? NOTHING : duration(milliseconds / 1000);
