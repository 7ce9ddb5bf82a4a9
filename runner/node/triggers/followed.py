"""What a trigger may ask about the chains that it follows."""

import asyncio
import time
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import partial

from runner.plan import following
from runner.plan.model import Project
from runner.sdk.chains import ALL_DATES, Progress, Success
from runner.sdk.following import FollowingTrigger, Lack
from runner.store.queries import successes, trigger_state
from runner.store.store import Store

_FRESH_SECONDS = 60
"""How long an answer is kept. A calendar may be read again without a reload."""


class FollowedChains:
    """It implements `runner.sdk.chains.Chains`, on whichever project is current."""

    def __init__(self, project: Callable[[], Project], store: Store) -> None:
        self._project = project
        self._store = store
        self._due: dict[tuple[str, float, float], float | None] = {}
        self._due_for: tuple[Project | None, float] = None, 0
        self._edition = 0
        self._asked: set[str] = set()
        self._next_counts: asyncio.Task[dict[str, int]] | None = None

    def zone(self, chain_id: str) -> tzinfo:
        project = self._project()
        return (project.chains.get(chain_id) or project).zone

    def last_due(self, chain_id: str, start: float, end: float) -> float | None:
        project = self._forget_stale_answers()
        due, asked = self._due, (chain_id, start, end)
        if asked not in due:
            due[asked] = following.last_due(project, self, *asked)
        return due[asked]

    def _forget_stale_answers(self) -> Project:
        project, now = self._project(), time.monotonic()
        if self._due_for[0] is not project or now > self._due_for[1]:
            self._due, self._due_for = {}, (project, now + _FRESH_SECONDS)
            self._edition += 1
        return project

    async def progress(self, chain_ids: Sequence[str]) -> Progress:
        self._asked.update(chain_ids)
        self._next_counts = self._next_counts or asyncio.create_task(self._read_counts())
        counts = await asyncio.shield(self._next_counts)
        self._forget_stale_answers()
        return Progress({chain_id: counts[chain_id] for chain_id in chain_ids}, self._edition)

    async def _read_counts(self) -> dict[str, int]:
        asked, self._asked, self._next_counts = list(self._asked), set(), None
        return await self._store.read(partial(successes.counts, names=asked))

    def successes(
        self, chain_id: str, ended_after: float = 0, dates: tuple[float, float] = ALL_DATES
    ) -> Sequence[Success]:
        rows = self._store.read_now(
            lambda c: successes.ended_after(c, chain_id, ended_after, dates)
        )
        return [Success(at, end, trigger in ("manual", "forced")) for at, end, trigger in rows]

    def waits_for(self, chain_id: str, at: float | None) -> list[Lack]:
        """Return what a chain's triggers lack for a date, or for those that are partly there."""
        lacks: list[Lack] = []
        for entry in self._project().triggers.get(chain_id, ()):
            if isinstance(entry.trigger, FollowingTrigger):
                states = self._store.read_now(lambda c: trigger_state.read_all(c, chain_id))
                lacks += entry.trigger.waits_for(self, states.get((chain_id, entry.key), {}), at)
        return lacks
