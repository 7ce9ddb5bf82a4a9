"""What a daemon says when it is ready or has reloaded: what listens, and what fires next."""

import logging
import sys
import time
from typing import TYPE_CHECKING, Any

from runner import __version__
from runner.admin.context import Context
from runner.admin.link import login_link
from runner.plan.model import Project, TriggerEntry
from runner.threads import in_thread
from runner.timing.durations import brief
from runner.timing.instants import iso

if TYPE_CHECKING:
    from runner.servers.listening import Listeners

log = logging.getLogger("runner")

_MAX_TRIGGERS_LISTED = 30


async def announce(
    context: Context, listeners: "Listeners | None", api: Any, *, with_triggers: bool
) -> None:
    project, config = context.project, context.project.config
    await announce_changes(None, project, listeners, with_triggers=with_triggers)
    if api and listeners and config.api:
        url = config.general.get("public_url") or listeners.url_of(config.api.listener)
        link = await login_link(context, url)
        if link == url or sys.stdout.isatty():
            log.info("web UI: %s", link, extra={"unmasked": True})
        else:  # a log is read by people who should not have the token
            log.info("web UI: %s; `runner link` prints a link that signs you in", url)
    if not project.chains:
        log.info("there are no chains yet: write plan.json, or see `runner new` and `runner add`")
    count, store = len(project.chains), context.store.name
    log.info(
        "runner %s is ready: %d chain%s, store %s", __version__, count, "s" * (count != 1), store
    )


async def announce_changes(
    earlier: Project | None, project: Project, listeners: "Listeners | None", *, with_triggers: bool
) -> None:
    """Name the servers and the triggers that `earlier` did not have."""
    servers = project.config.servers
    urls = {s.id: listeners.url_of(s.listener) for s in servers.values()} if listeners else {}
    known = [server.listener for server in earlier.config.servers.values()] if earlier else []
    for server in servers.values():
        if server.listener not in known:
            is_open = not (server.listener.host or server.listener.unix_socket)
            reach = " and every other interface" if is_open else ""
            log.info("server %s listens on %s%s", server.id, urls[server.id], reach)
    if not with_triggers:
        return
    before = earlier.triggers if earlier else {}
    entries = [
        entry
        for chain, found in project.triggers.items()
        for entry in found
        if entry not in before.get(chain, ())
    ]
    listed = entries[:_MAX_TRIGGERS_LISTED]
    lines = await in_thread(lambda: [_describe(project, entry, urls) for entry in listed])
    for entry, line in zip(listed, lines, strict=True):
        log.info("%s", line, extra={"chain": entry.chain})
    if len(entries) > len(listed):
        log.info("and %d more triggers: see `runner chains`", len(entries) - len(listed))


def _describe(project: Project, entry: TriggerEntry, urls: dict[str, str]) -> str:
    trigger = entry.trigger
    if routes := trigger.routes():
        paths = (
            f"{project.config.servers[route.server].endpoint}/{route.path}" for route in routes
        )
        return "answers " + ", ".join(
            f"{route.method.upper()} {urls[route.server]}/{'/'.join(filter(None, path.split('/')))}"
            for route, path in zip(routes, paths, strict=True)
        )
    if not trigger.is_timed:
        return f"fires: {trigger.describe()}"
    from runner.plan.timetables import next_firing

    now = time.time()
    at = next_firing(project, entry.chain, now)
    upcoming = f"next {iso(at, entry.zone)}, in {brief(at - now)}" if at else "nothing is coming up"
    return f"fires: {trigger.describe()}; {upcoming}"
