"""Finding the paths that deserve a look, from events where there are any and else from scans."""

import asyncio
import contextlib
import math
import os
import time

from runner.sdk import TriggerContext
from runner_trigger_filewatcher import observing
from runner_trigger_filewatcher.area import Area, Listing, is_within
from runner_trigger_filewatcher.candidates import Candidates
from runner_trigger_filewatcher.looking import Looker
from runner_trigger_filewatcher.memory import Changes, Memory
from runner_trigger_filewatcher.news import Hint, News
from runner_trigger_filewatcher.settings import DEFAULT_POLL, Settings
from runner_trigger_filewatcher.threads import in_thread, pool
from runner_trigger_filewatcher.versions import is_unaltered


class Lookout:
    looker: Looker
    """Set by the first `gather`."""

    def __init__(
        self, context: TriggerContext, settings: Settings, memory: Memory, candidates: Candidates
    ) -> None:
        self._context = context
        self._settings = settings
        self._memory = memory
        self._candidates = candidates
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._news: News | None = None
        self._scan_at = 0.0
        self._watches_afresh = False
        self._troubles: dict[str, str] = {}

    async def gather(self) -> None:
        self._woken.clear()
        if time.monotonic() >= self._scan_at or (self._news and self._news.is_lost):
            await self._scan()
        if self._news:
            await self._read(self._news)

    async def rest(self, until: float) -> None:
        """Until then, or until there is something to gather."""
        pause = min(self._scan_at, until) - time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if pause == math.inf else max(pause, 0.001)):
                await self._woken.wait()

    def scan_within(self, seconds: float) -> None:
        self._scan_at = min(self._scan_at, time.monotonic() + seconds)

    def close(self) -> None:
        if self._news:
            self._news.is_closed = True
            pool.submit(observing.unsubscribe, self._news)

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._woken.set)

    async def _read(self, news: News) -> None:
        bulletin = news.take()
        for path, hint in bulletin.hints.items():
            self._note(path, hint)
        if bulletin.departed:
            for path in await in_thread(self._seen_within, bulletin.departed):
                self._note(path, Hint.REPLACED | Hint.CARRIED)
        if bulletin.has_new_rights:
            self._watches_afresh = True
            self.scan_within(DEFAULT_POLL)

    def _seen_within(self, folders: set[str]) -> list[str]:
        return [path for path in self._memory.seen if is_within(path, folders)]

    def _note(self, path: str, hint: Hint) -> None:
        known = self._candidates.find(path)
        if known and known.turn and hint == Hint.WRITTEN:  # no need to follow every write
            known.is_placed, known.was_written = False, True
            return
        now = time.monotonic()
        candidate = self._candidates.look_at(path, now)
        candidate.was_written |= hint != Hint.TOUCHED
        candidate.was_replaced |= Hint.REPLACED in hint
        if Hint.PLACED in hint:
            candidate.is_placed, candidate.quiet_at = True, None
        elif hint != Hint.TOUCHED:
            candidate.is_placed = False
        if Hint.CARRIED in hint:
            candidate.occasion = candidate.occasion or time.time_ns()
        if marked := self.looker.area.marked_by(path):
            self._candidates.look_at(marked, now)

    async def _scan(self) -> None:
        area = await in_thread(Area, self._settings, self._context.own_folder)
        poll = self._settings.poll or (DEFAULT_POLL if area.mount.is_remote else None)
        troubles = await self._listen(area, wants_events=poll is None)
        listing = await in_thread(area.scan)
        troubles |= {
            path: f"cannot read {path} ({error.strerror}): trying again"
            for path, error in listing.unreadable.items()
        }
        if area.is_own_folder:
            troubles[area.root] = f"runner keeps its store in {area.root}, so it cannot watch that"
        self._scan_at = math.inf
        if poll or troubles:
            self.scan_within(poll or DEFAULT_POLL)
        self._report(troubles)

        is_mounted = await self._is_mounted(area, listing)
        self.looker = Looker(self._settings, area, self._memory.seen, is_mounted, self._news)
        await self._skip_what_was_there(listing)
        different, uncovered = await in_thread(self._compare, area, listing)
        await self._memory.save(dict.fromkeys(uncovered))
        now = time.monotonic()
        for path in different:
            self._candidates.look_at(path, now).was_written = True

    async def _listen(self, area: Area, *, wants_events: bool) -> dict[str, str]:
        """Before the scan, so that nothing falls between the two."""
        afresh, self._watches_afresh = self._watches_afresh, False
        earlier = self._news
        is_sound = earlier and not earlier.is_lost and self.looker.area.root == area.root
        if is_sound and wants_events and not afresh:
            return {}
        if earlier:
            earlier.is_closed = True
            await in_thread(observing.unsubscribe, earlier)
        self._news = News(area, self._wake, earlier) if wants_events else None
        try:
            if self._news:
                await in_thread(
                    observing.subscribe, area.root, area.is_recursive, self._news, afresh
                )
        except OSError as error:
            self._news = None
            return {"": f"cannot get events for {area.root} ({error}): polling instead"}
        return {}

    def _report(self, troubles: dict[str, str]) -> None:
        for path in troubles.keys() - self._troubles.keys():
            self._context.log.warning("%s", troubles[path])
        if self._news and self._troubles.keys() - troubles.keys():
            self._watches_afresh = True  # what could not be read could not be watched either
            self.scan_within(0)
        self._troubles = troubles

    async def _is_mounted(self, area: Area, listing: Listing) -> bool:
        """The empty folder that a mount leaves behind says nothing about the files on it."""
        if listing.found:
            await self._memory.change_origin(mount=area.mount.point)
        point = self._memory.origin.mount
        return point in ("", area.mount.point) or await in_thread(os.path.ismount, point)

    async def _skip_what_was_there(self, listing: Listing) -> None:
        origin = self._memory.origin
        if not (unlisted := set(origin.unlisted)):
            return

        def already_there() -> Changes:
            unknown = listing.found.keys() - self._memory.seen.keys()
            found = {path: listing.found[path] for path in unknown if is_within(path, unlisted)}
            return self.looker.already_there(found, origin.since)

        await self._memory.save(await in_thread(already_there))
        still = [path for path in listing.unreadable if is_within(path, unlisted)]
        await self._memory.change_origin(unlisted=still)

    def _compare(self, area: Area, listing: Listing) -> tuple[list[str], list[str]]:
        """Paths to look at, the oldest file first, and paths that the plan has since left out."""
        seen, found = self._memory.seen, listing.found
        absent = {*seen, *self._candidates.paths()} - found.keys()
        uncovered = {
            path for path in absent if not (area.covers(path) or area.awaits_folder_of(path))
        }
        gone = [path for path in absent - uncovered if not is_within(path, listing.unreadable)]
        altered = [
            path
            for path, stamp in found.items()
            if not is_unaltered(seen[path].stamp if path in seen else None, stamp)
        ]
        altered.sort(key=lambda path: (found[path].modified, path))
        return [*sorted(gone, reverse=True), *altered], list(uncovered & seen.keys())
