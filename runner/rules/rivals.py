"""Which lines may hold a waiter that a pool has to be kept free for."""

from collections.abc import Mapping
from typing import TypeAlias

from runner.plan.build.deadlocks import acting_processes, holds_in, weights
from runner.plan.model import Chain

Rivals: TypeAlias = Mapping[str, Mapping[str, float]]
"""For a pool: the others that are taken together with it, each with the top priority that does."""


def rivals_in(chains: Mapping[str, Chain]) -> Rivals:
    """Work that needs two pools could be overtaken in each in turn, whatever its priority.

    So lower priorities leave one free while it waits for the other. They do not if a holder of
    the other may itself wait for a pool, as both would then wait for ever.
    """
    may_wait = {
        name for hold in holds_in(chains) if hold.below.keys() - hold.held for name in hold.held
    }
    rivals: dict[str, dict[str, float]] = {}
    for chain in chains.values():
        for uses, priority in [
            (chain.pools, chain.priority),
            *((process.pools, process.priority) for process in acting_processes(chain)),
        ]:
            names = weights(uses).keys()
            for name in names:
                for other in names - {name} - may_wait:
                    known = rivals.setdefault(name, {})
                    known[other] = max(priority, known.get(other, priority))
    return rivals
