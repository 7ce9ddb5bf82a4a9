"""Triggers that follow other chains by business date."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from runner.expressions.values import Json
from runner.sdk.chains import ANY_TIME, Chains
from runner.sdk.trigger import Trigger


class Lack(NamedTuple):
    """One thing that a business date still waits for."""

    what: str
    """For people, such as "the file inbox/bank-20300131.csv"."""
    chain: str | None
    at: float
    """The business date for which it is needed."""


class FollowingTrigger(Trigger):
    """A trigger that waits for other chains, which it reads through `context.chains`.

    runner checks the chains at load, draws them on the board, and asks it for `runner why`.
    """

    def follows(self) -> Collection[str]:
        """Return the ids of the chains that it waits for."""
        raise NotImplementedError

    def last_due(self, chains: Chains, start: float, end: float) -> float | None:
        """Answer `Chains.last_due` for its own chain, leaving the calendars aside."""
        return ANY_TIME

    def waits_for(
        self, chains: Chains, state: Mapping[str, Json], at: float | None
    ) -> Sequence[Lack]:
        """Return what a date lacks or, for None, what the dates lack that are partly there.

        It may block, and any process may call it, so it has no `context`.
        """
        return ()
