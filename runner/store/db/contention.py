"""Keeping other chains' work from waiting behind a chain whose lock several nodes want."""

import time
from collections.abc import Collection
from typing import Protocol, TypeVar

_NOTABLE_WAIT = 0.005
_REMEMBERED_SECONDS = 0.5
_MAX_BATCH = 32


class Locking(Protocol):
    """Work that locks chains."""

    locks: tuple[str, ...]


W = TypeVar("W", bound=Locking)


class Contention:
    """Remembers the chains that a transaction has lately had to wait for."""

    def __init__(self) -> None:
        self._chains: Collection[str] = ()
        self._until = 0.0

    def note(self, chains: Collection[str], waited: float) -> None:
        if waited > _NOTABLE_WAIT:
            self._chains, self._until = chains, time.monotonic() + _REMEMBERED_SECONDS

    def split(self, waiting: list[W]) -> tuple[list[list[W]], list[W]]:
        """The batches to commit next, and the work that waits on.

        Work for other chains goes first. The rest goes in small batches, which hold the lock
        briefly. Work for one chain keeps its order. Nothing passes work that names no chain, such
        as a trigger's saving of its state, since that may concern any.
        """
        if time.monotonic() > self._until:
            return [waiting], []
        ahead: list[W] = []
        rest: list[W] = []
        held_up, may_pass = set(self._chains), True
        for work in waiting:
            may_pass &= any(work.locks)
            if may_pass and held_up.isdisjoint(work.locks):
                ahead.append(work)
            else:
                rest.append(work)
                held_up.update(work.locks)
        return [batch for batch in (ahead, rest[:_MAX_BATCH]) if batch], rest[_MAX_BATCH:]
