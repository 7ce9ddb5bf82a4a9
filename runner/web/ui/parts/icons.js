// Line icons on a grid of 16.

import { h } from "../core/dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const RING = circle(8, 8, 6.25);

const PATHS = {
  chains: `${circle(3.25, 8, 1.75)}${circle(12.5, 3.5, 1.75)}${circle(12.5, 12.5, 1.75)}M5 8c3.5 0 2-4.5 5.75-4.5M5 8c3.5 0 2 4.5 5.75 4.5`,
  runs: "M2 3.5h7M4.5 8h7M7 12.5h7",
  board: "M2.25 2.5h11.5v11H2.25zM6 2.5v11M10 2.5v11M2.25 6h11.5",
  forecast: "M2.25 3.5h11.5v10.25H2.25zM2.25 6.75h11.5M5.25 2v2.5M10.75 2v2.5",
  monitors: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  circuits: "M9 1.75 3.25 9H7.75L7 14.25 12.75 7H8.25z",
  logs: "M2.5 3.5h11M2.5 6.5h8M2.5 9.5h11M2.5 12.5h5",
  approvals: "M2.25 9.25h3.5l.75 1.75h3l.75-1.75h3.5v4.5H2.25zM5.5 4.5l1.75 1.75 3.25-3.75",
  audit: "M3.25 1.75h9.5v12.5h-9.5zM5.75 5h4.5M5.75 8h4.5M5.75 11h2.5",
  pools: "M2.25 2.5v11h11.5v-11M2.25 8q1.45-1.6 2.9 0t2.85 0 2.85 0 2.9 0",
  nodes: "M2.25 2.5h11.5V7H2.25zM2.25 9h11.5v4.5H2.25zM4.75 4.75h.01M4.75 11.25h.01",
  play: "M4.5 2.75v10.5L13 8z",
  pause: "M5.25 3v10M10.75 3v10",
  unpause: "M3 3v10M6.5 3v10L14 8z",
  stop: "M3.75 3.75h8.5v8.5h-8.5z",
  again: "M13.5 8a5.5 5.5 0 1 1-1.7-3.97M12.5 1.5v3h-3",
  back: "M2.5 8a5.5 5.5 0 1 0 1.7-3.97M3.5 1.5v3h3M8 5.5V8l1.75 1.25",
  plus: "M8 3v10M3 8h10",
  edit: "M2.5 13.5l.75-3.25 7.75-7.75 2.5 2.5-7.75 7.75zM9.5 4l2.5 2.5",
  remove: "M2.5 4.25h11M6 4V2.25h4V4M4 4.5l.5 9.25h7L12 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  search: `${circle(7, 7, 4.5)}M10.5 10.5 14 14`,
  download: "M8 2v8.5M4.5 7.25 8 10.75l3.5-3.5M2.75 13.75h10.5",
  down: "M8 2.5v11M3.75 9.25 8 13.5l4.25-4.25",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  theme: "M13.75 9.5A6 6 0 1 1 6.5 2.25a5.25 5.25 0 0 0 7.25 7.25z",
  keyboard: "M1.5 4h13v8.5h-13zM4.5 6.75h.01M8 6.75h.01M11.5 6.75h.01M5.5 9.75h5",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  lock: "M3.5 7.25h9v6.5h-9zM5.5 7V4.75a2.5 2.5 0 0 1 5 0V7",
  warning: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5h.01",
  info: `${RING}M8 7.5V11M8 5h.01`,
  good: `${RING}M5.25 8.25l2 2 3.5-4.25`,
  bad: `${RING}M5.75 5.75l4.5 4.5M10.25 5.75l-4.5 4.5`,
  busy: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  waiting: `${RING}M8 4.75V8l2.25 1.5`,
  held: `${RING}M6.5 5.75v4.5M9.5 5.75v4.5`,
  stopped: `${RING}M6.25 6.25h3.5v3.5h-3.5z`,
  passed: `${RING}M3.75 12.25l8.5-8.5`,
  blank: RING,
};

export function icon(name) {
  const props = { class: `icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": true };
  return h("svg.icon", props, h("path", { d: PATHS[name] }));
}
