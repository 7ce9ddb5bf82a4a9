"""One timer heap for all the timed triggers of a daemon."""

import asyncio
import heapq
import itertools
import logging
import math
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from runner.engine.ledger import Ledger
from runner.engine.ticking import Tick, tick
from runner.expressions.values import Json
from runner.plan.model import TriggerEntry
from runner.plan.timetables import timetable_of
from runner.rules.catching_up import Arrears, Policy, arrears
from runner.store import cursors
from runner.store.connecting import StoreError
from runner.store.cursors import Cursor
from runner.timing.durations import brief
from runner.timing.slots import Slot, Timetable, just_after

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.clock")

T = TypeVar("T")
Name: TypeAlias = tuple[str, str]
"""A chain's id and a trigger's key."""

LONGEST_SLEEP = 5.0
"""The loop's timers stand still in a suspend and ignore a clock that is set, so look this often."""
_ON_TIME = 1.0
_OFFER_AGAIN_AFTER = 2.0
_AFTER_A_CRASH = 60.0
_STALE_AFTER = 30.0
"""A decision that has waited this long for the store is made anew."""
_SET_BACK = 60.0
"""A cursor this far ahead was written by a wrong clock. Left there, it would stop the schedule."""
_MOST_COUNTED = 200_000
"""Missed slots that are counted one by one in a tick, over all schedules."""
_MOST_OFFERED_AT_ONCE = 256
_NONE = Cursor(-math.inf, "")


@dataclass(slots=True, eq=False)
class _Timer:
    entry: TriggerEntry
    timetable: Timetable
    cursor: Cursor
    upcoming: Slot | None = None
    not_before: float = 0

    @property
    def name(self) -> Name:
        return self.entry.chain, self.entry.key


class Clock:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._now = engine.store.now
        self._timers: dict[Name, _Timer] = {}
        self._heap: list[tuple[float, int, _Timer]] = []
        self._order = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._up_since = math.inf
        self._drift = -math.inf
        """The wall clock less the monotonic one, when last seen."""

    async def apply(
        self, entries: Iterable[TriggerEntry], states: Mapping[Name, Mapping[str, Json]]
    ) -> None:
        """Keep time for these triggers from now on. Unchanged ones go on undisturbed."""
        project = self._engine.project
        timers: dict[Name, _Timer] = {}
        fresh: list[_Timer] = []
        for entry in entries:
            name, timetable = (entry.chain, entry.key), timetable_of(project, entry)
            timer = self._timers.get(name)
            if timer is None or (timer.entry, timer.timetable) != (entry, timetable):
                timer = _Timer(entry, timetable, cursors.in_state(states.get(name, {})) or _NONE)
                fresh.append(timer)
            timers[name] = timer
        gone = sorted(self._timers.keys() - timers.keys())
        self._timers = timers
        self._heap = [one for one in self._heap if self._is_current(one[2])]
        heapq.heapify(self._heap)
        if fresh or gone:
            await self._start(fresh, gone)

    async def stop(self) -> None:
        self._timers, self._heap = {}, []
        if self._alarm:
            self._alarm.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _start(self, timers: list[_Timer], gone: Iterable[Name] = ()) -> None:
        timers.sort(key=lambda timer: timer.name)  # the order in which nodes lock chains

        def work(ledger: Ledger) -> list[Cursor]:
            for name in gone:  # or a chain that is switched off for a while would catch up
                cursors.write(ledger.tx, *name, None)
            self._up_since = min(self._up_since, ledger.now)
            return [_starting_cursor(ledger, timer) for timer in timers]

        for timer, cursor in zip(timers, await self._engine.persist(work), strict=True):
            timer.cursor = cursor
        self._drift = self._now() - time.monotonic()
        await self._wind(timers)

    async def _wind(self, timers: list[_Timer]) -> None:
        """Find each timer's next slot, and put it on the heap."""

        @cache
        def next_slot(timetable: Timetable, cursor: float) -> Slot | None:
            return next(timetable.slots(just_after(cursor)), None)

        found = await self._think(timers, lambda timer: next_slot(timer.timetable, timer.cursor.at))
        for timer, slot in found:
            timer.upcoming = slot
            if slot:
                self._push(timer, max(slot.at, timer.not_before))
        self._set_alarm()

    async def _think(
        self, timers: list[_Timer], question: Callable[[_Timer], T]
    ) -> list[tuple[_Timer, T]]:
        """Ask schedules and calendars off the loop. A trigger that raises is asked again later."""
        answers, crashed = list[tuple[_Timer, T]](), list[_Timer]()

        def ask() -> None:
            for timer in timers:
                try:
                    answers.append((timer, question(timer)))
                except (Exception, SystemExit) as error:
                    _report_crash(timer, error)
                    crashed.append(timer)

        await asyncio.to_thread(ask)
        for timer in crashed:
            timer.upcoming = None
            self._push(timer, self._now() + _AFTER_A_CRASH)
        return answers

    def _is_current(self, timer: _Timer) -> bool:
        return self._timers.get(timer.name) is timer

    def _push(self, timer: _Timer, at: float) -> None:
        if self._is_current(timer):
            heapq.heappush(self._heap, (at, next(self._order), timer))

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self._timers:
            wait = self._heap[0][0] - self._now() if self._heap else math.inf
            # The loop counts whole milliseconds, and may round down.
            delay = min(wait + 0.001, LONGEST_SLEEP) if wait > 0 else 0
            self._alarm = asyncio.get_running_loop().call_later(delay, self._ring)

    def _ring(self) -> None:
        drift = self._now() - time.monotonic()
        was_set_back, self._drift = drift < self._drift - _SET_BACK, drift
        now, on_time, late = self._now(), [], []
        if was_set_back:
            log.warning("the clock has been set back: schedules go on, and no instant runs twice")
            renewed = [_Timer(t.entry, t.timetable, t.cursor) for t in self._timers.values()]
            self._timers, self._heap = {timer.name: timer for timer in renewed}, []
            self._spawn(self._start(renewed))
        while self._heap and self._heap[0][0] <= now:
            timer = heapq.heappop(self._heap)[2]
            if (slot := timer.upcoming) and max(now - _ON_TIME, self._up_since) <= slot.at:
                on_time.append((timer, slot))
            else:
                late.append(timer)
        if on_time:
            self._spawn(self._serve_on_time(on_time, now))
        if late:
            self._spawn(self._serve_late(late, now))
        self._set_alarm()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work, name="clock")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve_on_time(self, due: list[tuple[_Timer, Slot]], now: float) -> None:
        """A part at a time, and monitors last, so that a burst of them holds up no other chain."""
        monitors = self._engine.project.monitors
        due.sort(key=lambda one: one[0].entry.chain in monitors)
        for first in range(0, len(due), _MOST_OFFERED_AT_ONCE):
            part = due[first : first + _MOST_OFFERED_AT_ONCE]
            await self._serve([(timer, Arrears(slot.at, [slot])) for timer, slot in part], now)

    async def _serve_late(self, late: list[_Timer], now: float) -> None:
        await self._serve(await self._think(late, self._judge(late, now)), now)

    async def _serve(self, due: list[tuple[_Timer, Arrears]], now: float) -> None:
        ticks = {timer: self._offer(timer, found, now) for timer, found in due}
        results = await asyncio.gather(*ticks.values(), return_exceptions=True)
        for timer, result in zip(ticks, results, strict=True):
            if isinstance(result, StoreError):
                log.error("schedules wait for the store: %s", result, extra={"once": True})
                timer.not_before = self._now() + _OFFER_AGAIN_AFTER
            elif isinstance(result, BaseException):
                _report_crash(timer, result)
                timer.not_before = self._now() + _AFTER_A_CRASH
            elif result:
                timer.cursor = result.cursor
                timer.not_before = self._now() + _OFFER_AGAIN_AFTER if result.was_refused else 0
        await self._wind(list(ticks))

    def _judge(self, late: list[_Timer], now: float) -> Callable[[_Timer], Arrears]:
        distinct = len({(timer.timetable, timer.cursor.at) for timer in late})
        most = max(_MOST_COUNTED // distinct, 10)
        shared = cache(partial(arrears, now=now, up_since=self._up_since, most=most))
        return lambda t: shared(t.timetable, Policy.of(t.entry.parameters), t.cursor.at)

    def _offer(self, timer: _Timer, found: Arrears, now: float) -> "asyncio.Future[Tick | None]":
        cursor = timer.cursor

        def work(ledger: Ledger) -> Tick | None:
            if not found.through <= ledger.now <= now + _STALE_AFTER:
                return None
            return tick(ledger, timer.entry, cursor, found)

        return self._engine.transact(work, timer.entry.chain)


def _starting_cursor(ledger: Ledger, timer: _Timer) -> Cursor:
    """A new or changed schedule starts now: it has missed nothing."""
    schedule, now = timer.timetable.schedule, ledger.now
    if timer.cursor is _NONE:
        cursor = Cursor(now, schedule)
        cursors.create(ledger.tx, *timer.name, cursor)
        return cursor
    if timer.cursor.schedule == schedule and timer.cursor.at <= now + _SET_BACK:
        return timer.cursor
    ledger.lock(timer.entry.chain)
    stored = cursors.read(ledger.tx, *timer.name) or timer.cursor
    if stored.at > now + _SET_BACK:
        stored = Cursor(now, schedule)
    elif stored.schedule != schedule:
        stored = Cursor(max(stored.at, now), schedule)
    cursors.write(ledger.tx, *timer.name, stored)
    return stored


def _report_crash(timer: _Timer, error: BaseException) -> None:
    extra = {"chain": timer.entry.chain, "once": True}
    message = "trigger %s crashed, and is asked again in %s: %r"
    log.error(message, timer.entry.key, brief(_AFTER_A_CRASH), error, extra=extra)
    log.debug("where it crashed", exc_info=error)
