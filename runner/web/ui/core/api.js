// Requests to the admin API. Its address is relative, so that a path prefix needs no setting.

import { parseJson } from "./json.js";
import { queryString } from "./router.js";
import { session, signOut } from "./session.js";

const READ_TIMEOUT_MS = 30_000;
/** The daemon sends a heartbeat every 15 s. A link that is cut, as by a VPN, gives no other sign. */
const LONGEST_SILENCE_MS = 40_000;

export class ApiError extends Error {
  /** `status` is 0 when no answer came. */
  constructor(status, message, problems = []) {
    super(message);
    Object.assign(this, { status, problems });
  }
}

export async function get(where, query) {
  const signal = AbortSignal.timeout(READ_TIMEOUT_MS);
  return read(await request(where, { query, signal }));
}

/** A string is sent as it is, so that the daemon judges the very text that was typed. */
export async function send(method, where, body = {}, moreHeaders = {}) {
  const headers = { "Content-Type": "application/json", ...moreHeaders };
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return read(await request(where, { method, headers, body: text }));
}

export const post = (where, body) => send("POST", where, body);

export async function download(where, query, fileName) {
  const href = URL.createObjectURL(await (await request(where, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Yields server-sent events as `{type, id, data}`. EventSource could not send the token. */
export async function* events(where, { query, signal, lastId, onOpen }) {
  const headers = lastId ? { "Last-Event-ID": lastId } : {};
  const response = await request(where, { query, signal, headers });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen?.();
  let unfinished = "";
  try {
    for (let piece = await next(reader); !piece.done; piece = await next(reader)) {
      const blocks = (unfinished + piece.value).split("\n\n");
      unfinished = blocks.pop();
      for (const block of blocks) {
        const { event, id, data } = Object.fromEntries(block.split("\n").map(fieldOf));
        if (event) yield { type: event, id, data: data ? JSON.parse(data) : {} };
      }
    }
  } finally {
    await reader.cancel(); // the caller may have stopped listening
  }
}

function next(reader) {
  const giveUp = setTimeout(() => reader.cancel(), LONGEST_SILENCE_MS);
  return reader.read().finally(() => clearTimeout(giveUp));
}

function fieldOf(line) {
  const colon = line.indexOf(":");
  return [line.slice(0, colon), line.slice(colon + 1).trim()];
}

export async function request(where, { query, headers, token = session.token, ...options } = {}) {
  let response;
  try {
    response = await fetch(`api/v1/${where}${queryString(query)}`, {
      ...options,
      cache: "no-store",
      headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
    });
  } catch {
    throw new ApiError(0, "The daemon does not answer.");
  }
  if (response.ok) return response;
  if (response.status === 401 && token && token === session.token) {
    signOut("Your token has expired or is no longer accepted.");
  }
  const answer = await response.json().catch(() => ({})); // a proxy may answer in HTML
  const message = answer.error ?? `The daemon answered with status ${response.status}.`;
  throw new ApiError(response.status, message, answer.problems);
}

async function read(response) {
  const text = await response.text().catch(() => {
    throw new ApiError(0, "The daemon's answer broke off.");
  });
  return text ? parseJson(text) : null;
}
