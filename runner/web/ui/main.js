// Ties the address, the session and the daemon's events to what is on screen.

import { render } from "./core/dom.js";
import { followEvents } from "./core/live.js";
import { currentRoute, matchRoute } from "./core/router.js";
import * as screen from "./core/screen.js";
import { adoptTokenFromAddress, onSessionChange, session } from "./core/session.js";
import { approvalsPage } from "./pages/approvals.js";
import { auditPage } from "./pages/audit.js";
import { boardPage } from "./pages/board.js";
import { chainPage } from "./pages/chain.js";
import { chainsPage } from "./pages/chains.js";
import { circuitsPage } from "./pages/circuits.js";
import { editorPage } from "./pages/editor.js";
import { forecastPage } from "./pages/forecast.js";
import { logSearchPage } from "./pages/log-search.js";
import { loginPage } from "./pages/login.js";
import { missingPage } from "./pages/missing.js";
import { monitorPage } from "./pages/monitor.js";
import { monitorsPage } from "./pages/monitors.js";
import { nodesPage } from "./pages/nodes.js";
import { poolsPage } from "./pages/pools.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { closeDialog } from "./parts/dialog.js";
import { frame } from "./parts/frame.js";
import { leaveWithConsent } from "./parts/leaving.js";
import { handleShortcut } from "./parts/shortcuts.js";

const ROUTES = {
  "": chainsPage,
  chains: chainsPage,
  "chains/:id": chainPage,
  "chains/:id/edit": (route) => editorPage("chain", route),
  "new/chain": (route) => editorPage("chain", route),
  runs: runsPage,
  "runs/:id": runPage,
  logs: logSearchPage,
  approvals: approvalsPage,
  board: boardPage,
  forecast: forecastPage,
  monitors: monitorsPage,
  "monitors/:id": monitorPage,
  "monitors/:id/edit": (route) => editorPage("monitor", route),
  "new/monitor": (route) => editorPage("monitor", route),
  circuits: circuitsPage,
  pools: poolsPage,
  nodes: nodesPage,
  audit: auditPage,
};

const app = document.getElementById("app");
let login = null;
let following = null;
let openPath = null;
let openHash = null;

function draw() {
  login = session.token ? null : (login ?? loginPage());
  document.title = `${login ? "Sign in" : screen.title()} · runner`;
  render(app, login ? login.view() : frame(screen.shown()));
}

function navigate() {
  adoptTokenFromAddress();
  closeDialog();
  if (currentRoute().path === openPath) {
    openHash = location.hash;
    return screen.refresh();
  }
  const wanted = location.hash;
  // The browser has changed the address already, so it is put back while the user is asked.
  if (screen.hasDraft()) history.pushState(null, "", openHash);
  leaveWithConsent(() => {
    history.replaceState(null, "", wanted);
    openPage();
  });
}

function openPage() {
  const { path } = currentRoute();
  const isFirst = openPath === null;
  const [makePage, params] = matchRoute(ROUTES, path) ?? [missingPage, {}];
  [openPath, openHash] = [path, location.hash];
  screen.open(makePage, params);
  scrollTo(0, 0);
  if (!isFirst) document.querySelector("main")?.focus({ preventScroll: true });
}

// A browser allows six connections to a host, so a hidden tab gives its stream up.
function connect() {
  following?.abort();
  following = new AbortController();
  if (session.token && !document.hidden) followEvents(following.signal);
}

screen.drawWith(draw);
navigate();
connect();
onSessionChange(() => {
  connect();
  if (!session.token) closeDialog();
  // After a sign-out the next user must find nothing. An expired token keeps the draft.
  if (!session.token && !session.notice) return openPage();
  screen.redraw();
  screen.refresh();
});
addEventListener("hashchange", navigate);
addEventListener("beforeunload", (event) => screen.hasDraft() && event.preventDefault());
addEventListener("keydown", handleShortcut);
document.addEventListener("visibilitychange", connect);
setInterval(() => document.hidden || draw(), 1000); // for "3 min ago" and growing bars
