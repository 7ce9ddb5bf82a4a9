"""What calendars need in a daemon that stays up: fresh feeds, and warnings before they run out."""

import asyncio
import contextlib
import logging
import threading
import time

from runner.plan.build.calendars import feed_of, running_out
from runner.plan.model import Project
from runner.plan.source.feeds import Feed
from runner.timing.wall import DAY

log = logging.getLogger("runner.calendars")


async def keep_fresh(project: Project) -> None:
    """Fetch feeds until cancelled. Each copy is a file of the project, so a new one reloads it."""
    feeds = {feed: name for name in project.calendars if (feed := feed_of(project.config, name))}
    await asyncio.gather(_warn_daily(project), *(_refresh(f, name) for f, name in feeds.items()))


async def _warn_daily(project: Project) -> None:
    while True:
        await asyncio.sleep(DAY - time.time() % DAY)  # by the clock, as reloads restart this
        for calendar in project.calendars.values():
            if warning := running_out(calendar, time.time()):
                log.warning("%s", warning)


async def _refresh(feed: Feed, name: str) -> None:
    wait = feed.due_in()
    while True:
        await asyncio.sleep(wait)
        if failure := await _update(feed):
            log.warning("cannot fetch the calendar %s: %s; using the last good copy", name, failure)
        wait = feed.due_in() or feed.refresh


async def _update(feed: Feed) -> str:
    loop, done, failures = asyncio.get_running_loop(), asyncio.Event(), [""]

    def update() -> None:
        failures[0] = feed.update()
        with contextlib.suppress(RuntimeError):  # if runner stopped meanwhile
            loop.call_soon_threadsafe(done.set)

    # Not the loop's executor: a server that hangs would hold up the exit.
    threading.Thread(target=update, name="calendar feed", daemon=True).start()
    await done.wait()
    return failures[0]
