// The open page: loading it, reloading it, and asking for it to be drawn.
//
// A page is a function from `{...route parameters, signal}` to an object with:
//   title               for the browser's tab
//   load(query)         fetches all that it shows
//   view(data, query)   describes it, with the query that the data was loaded for
//   follows(event)      whether a run or attempt event may change it; by default none does
//   hasDraft()          whether leaving it would lose what was typed

import { Paced } from "./pacing.js";
import { currentRoute } from "./router.js";
import { session } from "./session.js";

let current = null;
let draw = () => {};

export function drawWith(drawEverything) {
  draw = drawEverything;
}

export function open(makePage, params) {
  current?.leaving.abort();
  const leaving = new AbortController();
  const opened = {
    key: currentRoute().path,
    page: makePage({ ...params, signal: leaving.signal }),
    loader: new Paced(() => load(opened)),
    leaving,
    loaded: null,
    error: null,
  };
  current = opened;
  redraw();
  refresh();
}

export const redraw = () => draw();
export const refresh = () => current.loader.now();
export const hasDraft = () => Boolean(current?.page.hasDraft?.());
export const title = () => current.page.title;

/** With no event, anything may have changed. */
export function refreshAfter(event) {
  if (!event || current.page.follows?.(event)) current.loader.soon();
}

/** `content` is null until the first load, and stays when a later one fails. */
export function shown() {
  const { key, page, loaded, error } = current;
  return { key, error, content: loaded && page.view(loaded.data, loaded.query) };
}

async function load(opened) {
  if (opened !== current || !session.token) return;
  const { query } = currentRoute();
  try {
    opened.loaded = { query, data: await opened.page.load?.(query) };
    opened.error = null;
  } catch (error) {
    if (error.status === undefined) reportError(error); // a fault of this code, not an answer
    if (error.status === 404) opened.loaded = null;
    opened.error = error;
  }
  redraw();
}
