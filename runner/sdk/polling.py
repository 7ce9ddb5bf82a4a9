"""Triggers that list a source now and then, and fire once for each new item."""

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice
from typing import ClassVar, NamedTuple

from runner.expressions.values import Json
from runner.sdk import schema
from runner.sdk.helpers.seen import Entry, Seen, digest, slot_of
from runner.sdk.helpers.sources import Offer, describe, fire_all, keep_trying
from runner.sdk.plugin import ParameterError, Parameters
from runner.sdk.trigger import Trigger
from runner.timing.durations import parse_duration

_KEYS = {
    "poll": schema.duration("The wait between two checks of the source. Default: 30s."),
    "initial": schema.boolean("Also fire for the items that are there at the first start."),
    "forget_after": schema.duration("An item that was gone for this long is new if it returns."),
}
_MIN_POLL = 0.05
_ITEMS_PER_TURN = 1000
_MAX_SILENCE = 600.0
"""A listing that takes longer for one turn has hung."""
_FETCHED_AHEAD = 100


class Item(NamedTuple):
    """One thing at the source, such as a file, a row or a message."""

    key: str
    """What tells it from the others, from one listing to the next."""
    values: Mapping[str, Json] = {}
    """The values of its run, unless `fetch` is overridden."""
    version: str = ""
    """An item fires again when this changes."""
    at: float | None = None
    """When it arrived, in epoch seconds, if the source tells. The oldest fires first."""


class PartialListingError(ValueError):
    """A listing left something out. The items that it gave fire, and none is forgotten."""


class PollingTrigger(Trigger):
    """A trigger that only has to list its source. See docs/reference/extending/plugins.md.

    This class keeps the interval, backs off and reports while the source is down, remembers what
    has fired in the same commit as its run, and forgets what is gone. In a cluster, one daemon at a
    time polls.
    """

    on_blocked = "next"
    every_node = False

    source: str = ""
    """Names what is polled, without secrets. When it changes, the next listing may be a first."""
    settle: float = 0
    """How many seconds an item's version must stay the same before it fires."""
    forget_after: float = 7 * 86400
    fetches_at_once: ClassVar[int] = 4

    def __init_subclass__(cls) -> None:
        own = cls.schema.get("properties")
        cls.schema = cls.schema if own is None else {**cls.schema, "properties": _KEYS | own}

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        self.interval = parse_duration(parameters.get("poll", "30s"))
        if self.interval < _MIN_POLL:
            raise ParameterError('it is under 50 ms: write a unit, as in "30s"', "poll")
        if "forget_after" in parameters:
            self.forget_after = parse_duration(parameters["forget_after"])
        self._has_looked = asyncio.Event()

    def items(self) -> AsyncGenerator[Item, None]:
        """Yield every item that is at the source now. Raise if the listing is not complete."""
        raise NotImplementedError

    def connected(self) -> contextlib.AbstractAsyncContextManager[object]:
        """Hold a connection for one listing and its fetches."""
        return contextlib.nullcontext()

    async def fetch(self, item: Item) -> Mapping[str, Json] | None:
        """Return the values of a new item's run, or None if it has changed or gone meanwhile.

        After a crash it may be called again for the same item. An exception is reported, and holds
        back only this item, until the next poll.
        """
        return item.values

    async def discard(self, values: Mapping[str, Json]) -> None:
        """Remove what `fetch` has saved for an item that then failed the trigger's `when`."""

    async def run(self) -> None:
        await Poller(self, self._has_looked).run()

    async def started(self) -> None:
        await self._has_looked.wait()


@dataclass
class Listing:
    """One look at a source, compared with what has been seen. Items go by their slots."""

    began: float
    present: set[str] = field(default_factory=set)
    new: dict[str, Item] = field(default_factory=dict)
    returned: dict[str, Entry] = field(default_factory=dict)
    """Those that are back before they were forgotten."""
    gap: str | None = None
    """What it left out."""


class Poller:
    """The loop of one `PollingTrigger`."""

    def __init__(self, trigger: PollingTrigger, has_looked: asyncio.Event) -> None:
        self._trigger = trigger
        self._context = trigger.context
        self._seen = Seen(trigger.context)
        self._has_looked = has_looked
        self._takes_initial = bool(trigger.parameters.get("initial"))
        self._settling: dict[tuple[str, str], float] = {}
        """By slot and version, when each new item will have settled."""
        self._fetching = asyncio.Semaphore(trigger.fetches_at_once)
        self._problem: str | None = None

    async def run(self) -> None:
        await keep_trying(self._context, self._poll_and_wait, self._trigger.interval)

    async def _poll_and_wait(self) -> None:
        try:
            began = await self.poll()
        finally:
            self._has_looked.set()
        settled_at = min((at for at in self._settling.values() if at > began), default=math.inf)
        await asyncio.sleep(min(self._trigger.interval, settled_at - time.monotonic()))

    async def poll(self) -> float:
        """List the source once, and fire for what is new. Returns when the listing began."""
        trigger, seen = self._trigger, self._seen
        source = digest(trigger.source)
        if not (has_tried_before := seen.origin.source == source):
            await seen.change_source(source, time.time())
        async with trigger.connected():
            listing = await self._list()
            self._context.report(self._problem)
            is_first = not seen.origin.is_listed
            if is_first:
                await self._skip_initial_items(listing, is_late=has_tried_before)
            await self._note_returned(listing)
            if not listing.gap:
                now, after = time.time(), trigger.forget_after
                await seen.forget(listing.present, now, after, is_first=is_first)
            await seen.change_origin(is_listed=True)
            self._has_looked.set()
            self._problem = await self._deliver(self._settled(listing)) or listing.gap
        self._context.report(self._problem)
        return listing.began

    async def _list(self) -> Listing:
        listing, loop = Listing(time.monotonic()), asyncio.get_running_loop()
        silence = asyncio.timeout(_MAX_SILENCE)
        try:
            async with silence, contextlib.aclosing(self._trigger.items()) as items:
                async for item in items:
                    self._compare(item, listing)
                    if len(listing.present) % _ITEMS_PER_TURN == 0:
                        silence.reschedule(loop.time() + _MAX_SILENCE)
                        await asyncio.sleep(0)
        except PartialListingError as error:
            listing.gap = describe(error)
        except TimeoutError as error:
            raise TimeoutError(str(error) or "the source did not answer in time") from None
        return listing

    def _compare(self, item: Item, listing: Listing) -> None:
        slot = slot_of(item.key)
        listing.present.add(slot)
        entry = self._seen.entry(slot)
        is_owed = entry and self._takes_initial and not entry.firings
        is_forgotten = entry and entry.forget_at and entry.forget_at <= time.time()
        if not entry or entry.version != item.version or is_owed or is_forgotten:
            listing.new.setdefault(slot, item)
        elif entry.forget_at:
            listing.returned[slot] = entry._replace(forget_at=None)

    async def _skip_initial_items(self, listing: Listing, *, is_late: bool) -> None:
        """Note what was there before the trigger, unless it is a known source at a new address."""
        known = (self._seen.entry(slot) for slot in listing.present - listing.new.keys())
        if self._takes_initial or any(entry and entry.firings for entry in known):
            return
        since = self._seen.origin.since
        old = [slot for slot, item in listing.new.items() if item.at is None or item.at < since]
        await self._seen.note((slot, Entry(listing.new.pop(slot).version)) for slot in old)
        if old:
            self._context.log.log(
                logging.WARNING if is_late else logging.INFO,
                '%s: %d item(s) were already there, and start no run without "initial": true',
                self._trigger.type,
                len(old),
            )

    async def _note_returned(self, listing: Listing) -> None:
        if listing.returned:
            await self._seen.note(listing.returned.items())
            self._context.log.info(
                "%s: %d item(s) came back unchanged within forget_after, and start no run",
                self._trigger.type,
                len(listing.returned),
            )

    def _settled(self, listing: Listing) -> list[tuple[str, Item]]:
        """Return the new items that have stayed the same for long enough, oldest first."""
        new = list(listing.new.items())
        if settle := self._trigger.settle:
            earlier, due = self._settling, time.monotonic() + settle
            versions = ((slot, item.version) for slot, item in new)
            settled_at = self._settling = {one: earlier.get(one, due) for one in versions}
            new = [one for one in new if settled_at[one[0], one[1].version] <= listing.began]
        return sorted(new, key=lambda pair: pair[1].at or 0)

    async def _deliver(self, new: list[tuple[str, Item]]) -> str | None:
        """Fetch items ahead, and fire for them in order. Returns why any was held back."""
        waiting, problems = iter(new), []
        ahead: deque[tuple[str, Item, asyncio.Task[Mapping[str, Json] | None]]] = deque()
        try:
            while True:
                for slot, item in islice(waiting, _FETCHED_AHEAD - len(ahead)):
                    ahead.append((slot, item, asyncio.create_task(self._fetch(item))))
                if not ahead:
                    break
                await asyncio.wait([ahead[0][2]])
                offers = []
                while ahead and ahead[0][2].done():
                    slot, item, fetched = ahead.popleft()
                    if error := fetched.exception():
                        problems.append(describe(error))
                        self._context.report(self._problem or problems[0])
                    elif (values := fetched.result()) is not None:
                        offers.append(Offer(values, *self._seen.firing(slot, item.version)))
                await self._fire(offers)
        finally:
            for *_, task in ahead:
                task.cancel()
            await asyncio.gather(*(task for *_, task in ahead), return_exceptions=True)
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        return problems[0] + more if problems else None

    async def _fetch(self, item: Item) -> Mapping[str, Json] | None:
        async with self._fetching:
            return await self._trigger.fetch(item)

    async def _fire(self, offers: list[Offer]) -> None:
        for offer, outcome in zip(offers, await fire_all(self._context, offers), strict=True):
            if outcome.status == "ignored":
                await self._trigger.discard(offer.values)
