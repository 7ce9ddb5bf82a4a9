"""What triggers that read from another system share: its URL, its outages, a full backlog."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, NoReturn
from urllib.parse import SplitResult, urlsplit

from runner.expressions.values import Json
from runner.sdk.trigger import Outcome, StateChanges, TriggerContext

_MAX_FIRST_DELAY = 5.0
_MAX_DELAY = 60.0
_REFIRE_SECONDS = 1.0


class Offer(NamedTuple):
    """The arguments of one `fire`."""

    values: Mapping[str, Json]
    key: str
    state: StateChanges
    traceparent: str | None = None
    scheduled_at: float | None = None


async def fire_all(context: TriggerContext, offers: Sequence[Offer]) -> list[Outcome]:
    """Fire in order and in one commit, and go on offering what is refused until it is taken."""

    async def fire(offer: Offer) -> Outcome:
        return await context.fire(
            offer.values,
            key=offer.key,
            state=offer.state,
            traceparent=offer.traceparent,
            scheduled_at=offer.scheduled_at,
        )

    outcomes = await asyncio.gather(*map(fire, offers))
    for index, offer in enumerate(offers):
        # The key is the same, which settles a commit whose answer was lost.
        while outcomes[index].status == "refused":
            outcomes[index] = await fire(offer)
            if outcomes[index].status == "refused":
                await asyncio.sleep(_REFIRE_SECONDS)
    return outcomes


async def keep_trying(
    context: TriggerContext, step: Callable[[], Awaitable[None]], interval: float
) -> NoReturn:
    """Call `step` again and again. When it raises, report the source as down and back off."""
    delay = first_delay = min(interval, _MAX_FIRST_DELAY)
    while True:
        began = time.monotonic()
        try:
            await step()
            delay = first_delay
        except Exception as error:
            if time.monotonic() - began > _MAX_DELAY:  # it had been working
                delay = first_delay
            context.log.debug("where it failed", exc_info=error)
            context.report(describe(error))
            await asyncio.sleep(delay)
            delay = min(2 * delay, max(interval, _MAX_DELAY))


def split_url(url: str) -> SplitResult:
    """Split an encoded URL. Unlike the library's error, this one shows no part of a password."""
    try:
        parts = urlsplit(url, allow_fragments=False)
        _ = parts.port
    except ValueError:
        raise ValueError(
            "the URL's host or port is not valid. If the password has a /, ? or [ in it, write it"
            " as @SECRET(NAME), or as a key of its own"
        ) from None
    return parts


def describe(error: BaseException) -> str:
    """Return an error in words for people."""
    is_explained = isinstance(error, ValueError | OSError) and str(error)
    return str(error) if is_explained else f"{type(error).__name__}: {error}".rstrip(": ")
