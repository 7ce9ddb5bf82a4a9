"""Letting runs that wait for a calendar or for the end of a pause go when they may."""

import asyncio
import contextlib
import logging
import math
from functools import partial
from typing import TYPE_CHECKING

from runner.engine import holding
from runner.engine.clock import LONGEST_SLEEP
from runner.engine.events import Event
from runner.engine.ledger import Ledger
from runner.plan.model import Project
from runner.plan.timetables import gate_of, gate_of_run
from runner.store.connecting import StoreError
from runner.timing.gate import Gate
from runner.timing.wall import DAY

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.clock")

_BETWEEN_LOOKS = 0.2
"""Changes come in bursts, and each look reads the whole backlog."""


class Releaser:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._wanted = asyncio.Event()

    def look(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        with self._engine.events.listening(self._hear):
            while True:
                self._wanted.clear()
                try:
                    wait = await self._release()
                except Exception as error:
                    is_fault = not isinstance(error, StoreError)
                    log.error("%s", error, exc_info=is_fault, extra={"once": True})
                    wait = LONGEST_SLEEP
                due = self._engine.store.now() + wait
                await asyncio.sleep(min(wait, _BETWEEN_LOOKS))
                while not self._wanted.is_set() and (left := due - self._engine.store.now()) > 0:
                    with contextlib.suppress(TimeoutError):
                        timeout = None if left == math.inf else min(left + 0.001, LONGEST_SLEEP)
                        await asyncio.wait_for(self._wanted.wait(), timeout)

    def _hear(self, event: Event) -> None:
        if event.kind == "changed":
            self.look()

    async def _release(self) -> float:
        """Returns the seconds until more may go."""
        engine = self._engine
        waiting = await engine.store.read(holding.blocked_triggers)
        waits = [engine.transact(partial(_release_if_open, *one), one[0]) for one in waiting]
        return min(await asyncio.gather(*waits), default=math.inf)


def _release_if_open(chain_id: str, trigger: str, ledger: Ledger) -> float:
    if chain_id not in ledger.project.chains:  # another daemon's, or switched off
        return math.inf
    gate = _gate(ledger.project, chain_id, trigger)
    if gate is None or gate.allows(ledger.now):
        holding.release_blocked(ledger, chain_id, trigger)
        return math.inf
    tomorrow = ledger.now + DAY
    return (gate.opens_at(ledger.now, tomorrow) or tomorrow) - ledger.now


def _gate(project: Project, chain_id: str, trigger: str) -> Gate | None:
    for entry in project.triggers[chain_id]:
        if entry.key == trigger:
            return gate_of(project, entry)
    return gate_of_run(project, project.chains[chain_id], trigger)
