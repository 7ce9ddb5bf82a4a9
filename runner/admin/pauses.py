"""Pausing and unpausing chains: some by name, or all."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from runner.admin.audit import record
from runner.admin.context import Context
from runner.admin.lookup import find_chain
from runner.engine import pause as pausing
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.business_dates import time_to_come
from runner.sdk.api import IsoTime
from runner.sdk.errors import InvalidError
from runner.store.queries import chain_status
from runner.timing.instants import iso

_MAX_AT_ONCE = 500


@dataclass
class Paused:
    """What a pause did."""

    changed: Annotated[list[str], "The chains that did not have this pause yet."]
    until: IsoTime | None


@dataclass
class Unpaused:
    """What the end of a pause did."""

    changed: Annotated[list[str], "The chains that are no longer paused."]
    still_paused: Annotated[list[str], "Those that were also paused by name."]


async def pause(
    context: Context, chain_ids: Sequence[str] | None, until: str | None = None
) -> Paused:
    """Skip the firings of these chains, or with None of all, and hold their backlogs."""
    project = context.project
    chains = [
        find_chain(project, one) for one in (project.chains if chain_ids is None else chain_ids)
    ]
    zones = {chain.zone for chain in chains}
    zone = zones.pop() if len(zones) == 1 else project.zone
    try:
        end = None if until is None else time_to_come(until, zone, context.store.now())
    except ValueError as error:
        raise InvalidError(str(error)) from None
    kind: pausing.Kind = "all" if chain_ids is None else "own"
    shown = None if end is None else iso(end, zone)
    note = ", ".join(["all"] * (kind == "all") + [f"until {shown}"] * bool(shown))
    if chain_ids is None:
        patterns = context.actor.chains
        await context.transact(
            lambda uow: pausing.note_pause_of_all(uow, patterns, project.chains, end)
        )
    work = partial(pausing.pause, until=end, kind=kind)
    return Paused(await _for_each(context, [one.id for one in chains], work, "pause", note), shown)


async def unpause(context: Context, chain_ids: Sequence[str] | None) -> Unpaused:
    """End all pauses of these chains or, with None, the one that paused all chains."""
    if chain_ids is not None:
        await check_known(context, chain_ids)
        return Unpaused(await _for_each(context, chain_ids, pausing.unpause, "unpause"), [])

    async def paused() -> set[str]:
        return set(filter(context.may_see, await context.store.read(chain_status.pauses)))

    await context.transact(partial(pausing.forget_pause_of_all, patterns=context.actor.chains))
    before = await paused()
    await _for_each(context, before, partial(pausing.unpause, kind="all"), "unpause", "all")
    after = await paused()
    return Unpaused(sorted(before - after), sorted(after))


async def check_known(context: Context, chain_ids: Sequence[str]) -> None:
    """Raise `NotFoundError` unless each chain is in the plan, is paused or has a backlog."""
    if gone := [one for one in chain_ids if one not in context.project.chains]:
        for row in await context.store.read(partial(chain_status.rows, chain_ids=gone)):
            if (row.paused_at is None and not row.queued) or not context.may_see(row.id):
                find_chain(context.project, row.id)


async def _for_each(
    context: Context,
    chain_ids: Iterable[str],
    work: Callable[[UnitOfWork, str], bool],
    action: str,
    note: str = "",
) -> list[str]:
    """Return the chains that the work changed. They are locked in the order of their ids."""

    def some(uow: UnitOfWork, part: Sequence[str]) -> list[str]:
        changed = [chain_id for chain_id in part if work(uow, chain_id)]
        for chain_id in changed:
            record(uow, context, action, chain_id, note=note)
        return changed

    ordered, found = sorted(set(chain_ids)), []
    for first in range(0, len(ordered), _MAX_AT_ONCE):
        part = ordered[first : first + _MAX_AT_ONCE]
        found += await context.transact(partial(some, part=part), part[0])
    return found
