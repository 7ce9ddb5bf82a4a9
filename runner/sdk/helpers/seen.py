"""The items that a polling trigger has dealt with, kept in its durable state."""

import hashlib
import json
from collections.abc import Iterable, Sequence, Set
from itertools import islice
from typing import NamedTuple

from runner.expressions.values import Json
from runner.sdk.trigger import StateChanges, TriggerContext

_ORIGIN = "origin"
_MAX_PLAIN_KEY_LENGTH = 100
_ROWS_PER_COMMIT = 1000
_MANY = 10
"""A source that loses all of so many items at once may only be unmounted."""
_GRACE = 86400
"""How long items are remembered at least, if a slip or an outage may have hidden them."""


class Origin(NamedTuple):
    """What is polled, and since when."""

    source: str = ""
    since: float = 0
    is_listed: bool = False
    """Whether the items that were there at first have been noted."""
    generation: int = 0
    """It goes up when items are forgotten, so that one that comes back has a new firing key."""
    former: Sequence[Sequence[Json]] = ()
    """The sources of the last day: each one, since when, and until when."""


class Entry(NamedTuple):
    """One item, as it is stored."""

    version: str = ""
    firings: int = 0
    """None yet for an item that was there at first."""
    forget_at: float | None = None
    """Set while it is gone."""


def digest(*parts: Json) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def slot_of(key: str) -> str:
    """Return an item's key in the state. It must be short enough for a database to index."""
    return f"/{key}" if len(key) <= _MAX_PLAIN_KEY_LENGTH else f"#{digest(key)}"


class Seen:
    """A view of a trigger's state. It holds nothing itself, and writes only what changes."""

    def __init__(self, context: TriggerContext) -> None:
        self._context = context

    @property
    def origin(self) -> Origin:
        return Origin(*self._context.state.get(_ORIGIN, ()))

    async def change_origin(self, **fields: Json) -> None:
        if (origin := self.origin._replace(**fields)) != self.origin:
            await self._context.save({_ORIGIN: list(origin)})

    async def change_source(self, source: str, now: float) -> None:
        """Begin with a source. One that was left a moment ago, as for a typo, goes on from then."""
        origin = self.origin
        former = [one for one in origin.former if now - one[2] < _GRACE]
        since = next((one[1] for one in former if one[0] == source), now)
        former = [one for one in former if one[0] != source]
        former += [[origin.source, origin.since, now]] if origin.source else []
        await self.change_origin(source=source, since=since, is_listed=False, former=former)

    def entry(self, slot: str) -> Entry | None:
        stored = self._context.state.get(slot)
        return Entry(*stored) if stored else None

    def firing(self, slot: str, version: str) -> tuple[str, StateChanges]:
        """Return the key of an item's next firing, and the state to commit with it."""
        origin, count = self.origin, (self.entry(slot) or Entry()).firings + 1
        key = digest(origin.since, origin.generation, slot, version, count)
        return key, {slot: list(Entry(version, count))}

    async def note(self, entries: Iterable[tuple[str, Entry | None]]) -> None:
        rows = ((slot, entry and list(entry)) for slot, entry in entries)
        while some := dict(islice(rows, _ROWS_PER_COMMIT)):
            await self._context.save(some)

    async def forget(self, listed: Set[str], now: float, after: float, *, is_first: bool) -> None:
        """Note which items have gone, and drop those that have been gone for `after` seconds."""
        absent = self._context.state.keys() - listed - {_ORIGIN}
        entries = {slot: Entry(*self._context.state[slot]) for slot in absent}
        just_gone = sum(entry.forget_at is None for entry in entries.values())
        if is_first or (not listed and just_gone >= _MANY):
            after = max(after, _GRACE)
        changes: dict[str, Entry | None] = {}
        for slot, entry in entries.items():
            forget_at = entry.forget_at or now + after
            # A bare key of an earlier source, such as a row's number, could hide a new item.
            if forget_at <= now or (is_first and not entry.version):
                changes[slot] = None
            elif entry.forget_at is None:
                changes[slot] = entry._replace(forget_at=forget_at)
        if None in changes.values():
            await self.change_origin(generation=self.origin.generation + 1)
        await self.note(changes.items())
