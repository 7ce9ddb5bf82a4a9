// Follows the daemon's events, and keeps trying when the connection is lost.

import { events, get } from "./api.js";
import { Paced, sleep } from "./pacing.js";
import { redraw, refreshAfter } from "./screen.js";
import { session } from "./session.js";

const RETRY_MS = 1500;
/** Some changes have no event, such as a worker that dies or a next run that comes closer. */
const RECHECK_MS = 20_000;

const instance = new Paced(async () => {
  const { token } = session;
  try {
    const described = await get("instance");
    const seesNodes = described.cluster && !described.scope;
    const { groups } = seesNodes ? await get("nodes") : { groups: [] };
    described.approvals = (await get("approvals", { limit: 1 })).total;
    if (token === session.token) Object.assign(session, { instance: described, groups });
    redraw();
  } catch {
    // The event stream and the open page report what is wrong.
  }
});

export async function followEvents(signal) {
  const rechecking = setInterval(refreshAll, RECHECK_MS);
  signal.addEventListener("abort", () => clearInterval(rechecking));
  const onOpen = () => {
    setConnection("live");
    refreshAll(); // what happened before this moment was not announced
  };
  while (!signal.aborted) {
    try {
      for await (const { type, data } of events("events", { signal, onOpen })) {
        if (type === "changed") refreshAll();
        else refreshAfter(data);
      }
    } catch {
      // Whether it broke or ended, the answer is to say so and connect again.
    }
    if (!signal.aborted) setConnection("lost");
    await sleep(RETRY_MS);
  }
}

function refreshAll() {
  instance.soon();
  refreshAfter(null);
}

function setConnection(connection) {
  if (connection === session.connection) return;
  Object.assign(session, { connection, lostAt: connection === "lost" ? Date.now() : null });
  redraw();
}
