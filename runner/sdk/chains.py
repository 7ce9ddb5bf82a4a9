"""What a trigger may ask about the chains that it follows."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple, Protocol

ANY_TIME = float("-inf")
"""When a chain is due that may run, but has no schedule."""
ALL_DATES = ANY_TIME, float("inf")


class Success(NamedTuple):
    """A whole run that succeeded. A child run, or a run of some processes only, is none."""

    scheduled_at: float
    """Its business date."""
    ended_at: float
    is_by_hand: bool


class Progress(NamedTuple):
    """How far some chains have come. While it stays equal, so do all the answers about them."""

    successes: Mapping[str, int]
    """For each chain, a number that grows with each success."""
    edition: int
    """It grows when a schedule or a calendar may have changed."""


class Chains(Protocol):
    """The plan's chains, for a trigger that follows some. All but `progress` block."""

    def zone(self, chain_id: str) -> tzinfo: ...

    def last_due(self, chain_id: str, start: float, end: float) -> float | None:
        """Return the last instant from `start` until before `end` for which a chain is to run.

        It is `ANY_TIME` if no schedule says when, and None if the chain has that time off.
        """

    async def progress(self, chain_ids: Sequence[str]) -> Progress:
        """Return how far these chains have come. Triggers that ask together share one query."""

    def successes(
        self, chain_id: str, ended_after: float = 0, dates: tuple[float, float] = ALL_DATES
    ) -> Sequence[Success]:
        """Return the successes that are still in the store, for a business date in that range."""
