"""One timer heap for all the timed triggers of a daemon."""

import asyncio
import heapq
import itertools
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

from runner.engine.firings import Firing, needs_screening
from runner.engine.schedule import MAX_SET_BACK, Tick, starting_cursor, tick, timed_firing
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.values import Json
from runner.node.tasks import Supervisor, Task, cancel
from runner.node.transactor import Transactor
from runner.node.triggers.asker import Asker
from runner.node.triggers.screener import Screener
from runner.plan.model import Chain, TriggerEntry
from runner.plan.timetables import timetable_of
from runner.rules.catch_up import MERELY_LATE, CatchUp, Policy, catch_up
from runner.store.db.connect import StoreError
from runner.store.queries import cursors
from runner.store.queries.cursors import Cursor
from runner.store.queries.trigger_state import TriggerKey
from runner.timing.durations import brief
from runner.timing.slots import Slot, Timetable, just_after

log = logging.getLogger("runner.clock")

T = TypeVar("T")

MAX_SLEEP = 5.0
"""The loop's timers stand still in a suspend and ignore a clock that is set, so look this often."""
_ON_TIME = 1.0
_OFFER_AGAIN_AFTER = 2.0
_AFTER_A_CRASH = 60.0
_STALE_AFTER = 30.0
"""A decision that has waited this long for the store is made anew."""
_MAX_COUNTED = 200_000
"""Missed slots that are counted one by one in a tick, over all schedules."""
_MAX_OFFERED_AT_ONCE = 256
_NOTICE = 2.0
"""How long before an instant the node hears what is due then."""
_NONE = Cursor(-math.inf, "")


@dataclass(slots=True, eq=False)
class _Timer:
    """One timed trigger, with its cursor and its next slot."""

    entry: TriggerEntry
    timetable: Timetable
    cursor: Cursor
    upcoming: Slot | None = None
    not_before: float = 0

    @property
    def name(self) -> TriggerKey:
        return self.entry.chain, self.entry.key


class Clock:
    """Wakes when the next slot of any schedule is due, and has the engine tick for it."""

    def __init__(
        self,
        transactor: Transactor,
        tasks: Supervisor,
        on_health: Callable[[TriggerKey, BaseException | None], None],
        on_notice: Callable[[Iterable[Chain]], None],
        restarted_at: float | None,
    ) -> None:
        """Every slot since `restarted_at`, when earlier code stopped this clock, is still due."""
        self._on_health = on_health
        self._on_notice = on_notice
        self._noticed = -math.inf
        """The last instant that `on_notice` was called for."""
        self._restarted_at = math.inf if restarted_at is None else restarted_at
        self._asker = Asker[_Timer]()
        self._transactor = transactor
        self._supervisor = tasks
        self._now = transactor.store.now
        self._timers: dict[TriggerKey, _Timer] = {}
        self._heap: list[tuple[float, int, _Timer]] = []
        self._order = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None
        self._tasks: set[Task] = set()
        self._up_since = math.inf
        self._drift = -math.inf
        """The wall clock less the monotonic one, when last seen."""

    async def apply(
        self, entries: Iterable[TriggerEntry], states: Mapping[TriggerKey, Mapping[str, Json]]
    ) -> None:
        """Keep time for these triggers from now on. Unchanged ones go on undisturbed."""
        project = self._transactor.project
        timers: dict[TriggerKey, _Timer] = {}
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
        await cancel(self._tasks)

    async def _start(self, timers: list[_Timer], gone: Iterable[TriggerKey] = ()) -> None:
        timers.sort(key=lambda timer: timer.name)  # the order in which nodes lock chains

        def work(uow: UnitOfWork) -> tuple[float, list[Cursor]]:
            for name in gone:  # or a chain that is switched off for a while would catch up
                cursors.write(uow.tx, *name, None)
            return uow.now, [
                starting_cursor(
                    uow,
                    timer.entry,
                    timer.timetable,
                    None if timer.cursor is _NONE else timer.cursor,
                )
                for timer in timers
            ]

        now, found = await self._transactor.persist(work)
        self._up_since = min(self._up_since, now)
        for timer, cursor in zip(timers, found, strict=True):
            timer.cursor = cursor
        self._drift = self._now() - time.monotonic()
        await self._schedule(timers)

    async def _schedule(self, timers: list[_Timer]) -> None:
        """Find each timer's next slot, and put it on the heap."""

        @cache
        def next_slot(timetable: Timetable, cursor: float) -> Slot | None:
            return next(timetable.slots(just_after(cursor)), None)

        found = await self._ask(timers, lambda timer: next_slot(timer.timetable, timer.cursor.at))
        for timer, slot in found:
            timer.upcoming = slot
            if slot:
                self._push(timer, max(slot.at, timer.not_before))
        self._set_alarm()

    async def _ask(
        self, timers: list[_Timer], question: Callable[[_Timer], T]
    ) -> list[tuple[_Timer, T]]:
        """Ask schedules and calendars off the loop. One that raises or hangs is asked later."""
        answers, failures = await self._asker.ask(timers, question)
        for timer, error in failures:
            self._report_crash(timer, error)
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
            at = self._heap[0][0] if self._heap else math.inf
            wait = at - self._now()
            if at != self._noticed and wait > _NOTICE:
                wait -= _NOTICE
            elif at != self._noticed and wait > 0:
                self._noticed = at
                asyncio.get_running_loop().call_soon(self._on_notice, list(self._chains_due(at)))
            # The loop counts whole milliseconds, and may round down.
            delay = min(wait + 0.001, MAX_SLEEP) if wait > 0 else 0
            self._alarm = asyncio.get_running_loop().call_later(delay, self._wake)

    def _chains_due(self, at: float) -> Iterator[Chain]:
        """Those that run at the heap's first instant. Their timers are at its top."""
        heap, chains, places = self._heap, self._transactor.project.chains, [0]
        while places:
            if (place := places.pop()) < len(heap) and heap[place][0] == at:
                places += 2 * place + 1, 2 * place + 2
                timer = heap[place][2]
                if timer.upcoming and timer.upcoming.runs and timer.entry.chain in chains:
                    yield chains[timer.entry.chain]

    def _wake(self) -> None:
        drift = self._now() - time.monotonic()
        was_set_back, self._drift = drift < self._drift - MAX_SET_BACK, drift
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
        task = self._supervisor.start("the clock", work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve_on_time(self, due: list[tuple[_Timer, Slot]], now: float) -> None:
        """Offer slots a part at a time, monitors last, so that a burst holds up no other chain."""
        monitors = self._transactor.project.monitors
        due.sort(key=lambda one: one[0].entry.chain in monitors)
        for first in range(0, len(due), _MAX_OFFERED_AT_ONCE):
            part = due[first : first + _MAX_OFFERED_AT_ONCE]
            await self._serve([(timer, CatchUp(slot.at, [slot])) for timer, slot in part], now)

    async def _serve_late(self, late: list[_Timer], now: float) -> None:
        await self._serve(await self._ask(late, self._judge(late, now)), now)

    async def _serve(self, due: list[tuple[_Timer, CatchUp]], now: float) -> None:
        chains, ticks = self._transactor.project.chains, {}
        for timer, found in due:
            chain = chains.get(timer.entry.chain)
            if chain and needs_screening(chain, timer.entry):  # which no other timer waits for
                self._spawn(self._settle({timer: self._screen_and_offer(chain, timer, found, now)}))
            else:
                ticks[timer] = self._offer(timer, found, now, {})
        await self._settle(ticks)

    async def _settle(self, ticks: Mapping[_Timer, Awaitable[Tick | None]]) -> None:
        results = await asyncio.gather(*ticks.values(), return_exceptions=True)
        for timer, result in zip(ticks, results, strict=True):
            if isinstance(result, StoreError):
                log.error("schedules wait for the store: %s", result, extra={"once": True})
                timer.not_before = self._now() + _OFFER_AGAIN_AFTER
            elif isinstance(result, BaseException):
                self._report_crash(timer, result)
                timer.not_before = self._now() + _AFTER_A_CRASH
            elif result:
                self._on_health(timer.name, None)
                timer.cursor = result.cursor
                timer.not_before = self._now() + _OFFER_AGAIN_AFTER if result.was_refused else 0
        await self._schedule(list(ticks))

    def _judge(self, late: list[_Timer], now: float) -> Callable[[_Timer], CatchUp]:
        distinct = len({(timer.timetable, timer.cursor.at) for timer in late})
        limit = max(_MAX_COUNTED // distinct, 10)
        shared = cache(partial(catch_up, now=now, up_since=self._up_since, limit=limit))

        def judge(timer: _Timer) -> CatchUp:
            first, timetable = timer.upcoming, timer.timetable
            if first and self._restarted_at - MERELY_LATE <= first.at < self._up_since:
                found = shared(timetable, Policy("all", math.inf), timer.cursor.at)
                return replace(found, spans_restart=True)
            return shared(timetable, Policy.of(timer.entry.parameters), timer.cursor.at)

        return judge

    async def _screen_and_offer(
        self, chain: Chain, timer: _Timer, found: CatchUp, now: float
    ) -> Tick | None:
        screener, entry = Screener(self._transactor), timer.entry
        firings = {slot: timed_firing(chain, entry, slot) for slot in found.due}
        await asyncio.gather(*(screener.screen(entry, one) for one in firings.values()))
        return await self._offer(timer, found, max(now, self._now()), firings)

    def _offer(
        self, timer: _Timer, found: CatchUp, now: float, screened: Mapping[Slot, Firing]
    ) -> "asyncio.Future[Tick | None]":
        cursor = timer.cursor

        def work(uow: UnitOfWork) -> Tick | None:
            if not found.through <= uow.now <= now + _STALE_AFTER:
                return None
            return tick(uow, timer.entry, cursor, found, screened)

        return self._transactor.transact(work, timer.entry.chain, is_brief=len(found.due) == 1)

    def _report_crash(self, timer: _Timer, error: BaseException) -> None:
        extra = {"chain": timer.entry.chain, "once": True}
        message = "trigger %s crashed, and is asked again in %s: %r"
        log.error(message, timer.entry.key, brief(_AFTER_A_CRASH), error, extra=extra)
        log.debug("where it crashed", exc_info=error)
        self._on_health(timer.name, error)
