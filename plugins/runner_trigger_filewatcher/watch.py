"""One watch: it finds the paths that may have changed, checks them, and fires."""

import asyncio
import contextlib
import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo

from runner.sdk import TriggerContext
from runner_trigger_filewatcher.candidates import Candidate, Candidates
from runner_trigger_filewatcher.checks import Checker, Finding, NotYet, NowAFolder
from runner_trigger_filewatcher.events import EventBuffer, Hint, subscribe, unsubscribe
from runner_trigger_filewatcher.old_files import OldFiles
from runner_trigger_filewatcher.scan import Area, Listing, is_within
from runner_trigger_filewatcher.settings import DEFAULT_POLL, Settings
from runner_trigger_filewatcher.state import EVERYWHERE, Changes, WatchState
from runner_trigger_filewatcher.threads import in_thread, pool
from runner_trigger_filewatcher.versions import is_unaltered

_MAX_BATCH_SIZE = 256
_REFIRE_SECONDS = 1.0


class Watcher:
    """The loop of one trigger: it checks the candidates that are due, and fires for them."""

    def __init__(self, context: TriggerContext, settings: Settings, zone: tzinfo) -> None:
        self._context = context
        self._dated, self._zone = settings.dated, zone
        self._state = WatchState(context, settings)
        self._candidates = Candidates()
        self._detector = ChangeDetector(context, settings, self._state, self._candidates)
        self._batch_size = _MAX_BATCH_SIZE

    async def run(self, since: int, on_watching: Callable[[], None]) -> None:
        try:
            await self._state.open(since)
            while True:
                await self._detector.collect()
                due = self._candidates.take_due(time.monotonic(), self._batch_size)
                is_busy = await self._detector.store_old_files(due)
                if not is_busy:
                    on_watching()
                if due:
                    await self._commit(await self._check(due))
                elif not is_busy:
                    await self._detector.wait(self._candidates.next_due_at())
        finally:
            self._detector.close()

    async def _check(self, due: list[Candidate]) -> list[tuple[Candidate, Finding]]:
        findings = []
        verdicts = await in_thread(self._detector.checker.check_all, due)
        for candidate, verdict in zip(due, verdicts, strict=True):
            if isinstance(verdict, Finding):
                findings.append((candidate, verdict))
            elif not isinstance(verdict, NotYet):  # a scan finds it again, and reports any problem
                self._candidates.drop(candidate.path)
                self._detector.scan_within(0 if isinstance(verdict, NowAFolder) else DEFAULT_POLL)
            elif verdict.check_again_at is not None:
                self._candidates.schedule(candidate.path, verdict.check_again_at)
        return findings

    async def _commit(self, findings: list[tuple[Candidate, Finding]]) -> None:
        unasked = [finding for _, finding in findings if finding.condition is None]
        await self._state.save({path: new for one in unasked for path, new in one.changes.items()})
        # Fired together, they share a commit and keep their order.
        taken = await asyncio.gather(*(self._fire(*pair) for pair in findings))
        for (candidate, finding), is_taken in zip(findings, taken, strict=True):
            if is_taken:
                self._candidates.drop(candidate.path)
            if finding.has_successor or not is_taken:
                self._candidates.schedule(candidate.path, 0)
        if all(taken):
            self._batch_size = min(2 * self._batch_size, _MAX_BATCH_SIZE)
        else:
            self._batch_size = 1
            await asyncio.sleep(_REFIRE_SECONDS)

    async def _fire(self, candidate: Candidate, finding: Finding) -> bool:
        if finding.condition is None:
            return True
        path, state = candidate.path, self._state
        date = self._dated and self._dated.date_of(path)
        if self._dated and not date:
            self._context.log.warning("%s has no real date in its name, so it starts no run", path)
            await state.save(finding.changes)
            return True
        # The key settles a commit whose answer was lost, and a mount that came back after a gap.
        event = finding.condition, path, finding.stamp, candidate.nonce
        outcome = await self._context.fire(
            {
                "file_name": f"./{path}" if path.startswith("-") else path,  # never an option
                "file_event": finding.condition,
            },
            key=json.dumps([state.scope, state.origin.since, *event]),
            scheduled_at=date.replace(tzinfo=self._zone).timestamp() if date else None,
            state=state.as_rows(finding.changes),
        )
        if outcome.status != "refused":
            state.note_committed(finding.changes)
        return outcome.status != "refused"


class ChangeDetector:
    """Queues the paths that may have changed: from events if there are any, else from scans."""

    checker: Checker
    """Set by the first `collect`."""

    def __init__(
        self, context: TriggerContext, settings: Settings, state: WatchState, candidates: Candidates
    ) -> None:
        self._context = context
        self._settings = settings
        self._state = state
        self._candidates = candidates
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._events: EventBuffer | None = None
        self._scan_at = 0.0
        self._watches_afresh = False
        self._problems: dict[str, str] = {}
        self._old_files = OldFiles(settings)
        self._unlisted: list[str] | None = None
        """Ahead of the origin's, which changes only once the old files are stored."""

    async def collect(self) -> None:
        """Scan if that is due, and queue the paths that new events name."""
        self._woken.clear()
        if time.monotonic() >= self._scan_at or (self._events and self._events.is_lost):
            await self._scan()
        if self._events:
            await self._read(self._events)

    async def wait(self, until: float) -> None:
        """Sleep until a time, or until there is something to collect."""
        pause = min(self._scan_at, until) - time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if pause == math.inf else max(pause, 0.001)):
                await self._woken.wait()

    async def store_old_files(self, due: list[Candidate]) -> bool:
        """Store some more of the files that a first start found, and return whether any are left.

        Those that are due go first, since a check compares a file with its stored version.
        """
        old, state = self._old_files, self._state
        if not old.unread:
            return False
        checked = {one.path for one in due}
        paths = {path for path in checked if path in old.unread}.union(old.next_few())
        versions, being_written = await in_thread(old.read, paths)
        await state.save(versions)
        for path in being_written - checked:
            self._candidates.schedule(path, time.monotonic()).was_written = True
        if not old.unread:
            await state.change_origin(unlisted=self._unlisted)
            self._context.log.info("noted the files already at %s", self._settings.file_name)
        return bool(old.unread)

    def scan_within(self, seconds: float) -> None:
        self._scan_at = min(self._scan_at, time.monotonic() + seconds)

    def close(self) -> None:
        if self._events:
            self._events.is_closed = True
            pool.submit(unsubscribe, self._events)

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._woken.set)

    async def _read(self, buffer: EventBuffer) -> None:
        batch = buffer.take()
        for path, hint in batch.hints.items():
            self._note(path, hint)
        if batch.departed:
            for path in await in_thread(self._seen_within, batch.departed):
                self._note(path, Hint.REPLACED | Hint.CARRIED)
        if batch.has_new_permissions:
            self._watches_afresh = True
            self.scan_within(DEFAULT_POLL)

    def _seen_within(self, folders: set[str]) -> list[str]:
        known = (*self._state.seen, *self._old_files.stamps())
        return [path for path in known if is_within(path, folders)]

    def _note(self, path: str, hint: Hint) -> None:
        known = self._candidates.find(path)
        if known and known.heap_key and hint == Hint.WRITTEN:  # no need to follow every write
            known.is_placed, known.was_written = False, True
            return
        now = time.monotonic()
        candidate = self._candidates.schedule(path, now)
        candidate.was_written |= hint != Hint.TOUCHED
        candidate.was_replaced |= Hint.REPLACED in hint
        if Hint.PLACED in hint:
            candidate.is_placed, candidate.quiet_at = True, None
        elif hint != Hint.TOUCHED:
            candidate.is_placed = False
        if Hint.CARRIED in hint:
            candidate.nonce = candidate.nonce or time.time_ns()
        if marked := self.checker.area.marked_by(path):
            self._candidates.schedule(marked, now)

    async def _scan(self) -> None:
        area = await in_thread(Area, self._settings, self._context.own_folder)
        poll = self._settings.poll or (DEFAULT_POLL if area.mount.is_remote else None)
        problems = await self._subscribe(area, wants_events=poll is None)
        listing = await in_thread(area.scan)
        problems |= {
            path: f"cannot read {path} ({error.strerror}): trying again"
            for path, error in listing.unreadable.items()
        }
        if area.is_own_folder:
            problems[area.root] = f"runner keeps its store in {area.root}, so it cannot watch that"
        self._scan_at = math.inf
        if poll or problems:
            self.scan_within(poll or DEFAULT_POLL)
        self._report(problems)

        is_mounted = await self._is_mounted(area, listing)
        self.checker = Checker(self._settings, area, self._state.seen, is_mounted, self._events)
        await self._find_old_files(area, listing)
        different, uncovered = await in_thread(self._compare, area, listing)
        await self._state.save(dict.fromkeys(uncovered))
        now = time.monotonic()
        for path in different:
            self._candidates.schedule(path, now).was_written = True

    async def _subscribe(self, area: Area, *, wants_events: bool) -> dict[str, str]:
        """Subscribe to events if they are wanted, and return any problem by path.

        This comes before the scan, so that no change falls between the two.
        """
        afresh, self._watches_afresh = self._watches_afresh, False
        earlier = self._events
        is_sound = earlier and not earlier.is_lost and self.checker.area.root == area.root
        if is_sound and wants_events and not afresh:
            return {}
        if earlier:
            earlier.is_closed = True
            await in_thread(unsubscribe, earlier)
        self._events = EventBuffer(area, self._wake, earlier) if wants_events else None
        try:
            if self._events:
                await in_thread(subscribe, area.root, area.is_recursive, self._events, afresh)
        except OSError as error:
            self._events = None
            return {"": f"cannot get events for {area.root} ({error}): polling instead"}
        return {}

    def _report(self, problems: dict[str, str]) -> None:
        for path in problems.keys() - self._problems.keys():
            self._context.log.warning("%s", problems[path])
        if self._events and self._problems.keys() - problems.keys():
            self._watches_afresh = True  # what could not be read could not be watched either
            self.scan_within(0)
        self._problems = problems

    async def _is_mounted(self, area: Area, listing: Listing) -> bool:
        """Return whether the disk that held the files is still mounted.

        The empty folder that a mount leaves behind says nothing about the files on it.
        """
        if listing.found:
            await self._state.change_origin(mount=area.mount.point)
        point = self._state.origin.mount
        return point in ("", area.mount.point) or await in_thread(os.path.ismount, point)

    async def _find_old_files(self, area: Area, listing: Listing) -> None:
        origin, old = self._state.origin, self._old_files
        if not (unlisted := set(origin.unlisted if self._unlisted is None else self._unlisted)):
            return

        def add_unknown() -> Changes:
            unknown = listing.found.keys() - self._state.seen.keys() - old.stamps().keys()
            if origin.earlier:
                settings = replace(self._settings, file_name=origin.earlier)
                earlier = Area(settings, self._context.own_folder)
                unknown = {path for path in unknown if not earlier.covers(path)}
            if unlisted != set(EVERYWHERE):
                unknown = {path for path in unknown if is_within(path, unlisted)}
            # In the order of their keys, each commit changes few of the database's pages.
            found = {path: listing.found[path] for path in sorted(unknown, key=self._state.key_of)}
            return old.add(area, found, origin.since)

        await self._state.save(await in_thread(add_unknown))
        self._unlisted = [path for path in listing.unreadable if is_within(path, unlisted)]
        if not old.unread:
            await self._state.change_origin(unlisted=self._unlisted)

    def _compare(self, area: Area, listing: Listing) -> tuple[list[str], list[str]]:
        """Return the paths to check, oldest first, and those that the plan now leaves out."""
        seen, found = self._state.seen, listing.found
        known = self._old_files.stamps() | {path: version.stamp for path, version in seen.items()}
        absent = {*known, *self._candidates.paths()} - found.keys()
        uncovered = {
            path for path in absent if not (area.covers(path) or area.awaits_folder_of(path))
        }
        gone = [path for path in absent - uncovered if not is_within(path, listing.unreadable)]
        altered = [
            path for path, stamp in found.items() if not is_unaltered(known.get(path), stamp)
        ]
        altered.sort(key=lambda path: (found[path].modified, path))
        return [*sorted(gone, reverse=True), *altered], list(uncovered & seen.keys())
