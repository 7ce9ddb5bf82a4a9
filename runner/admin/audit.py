"""The audit trail. An operation's entry commits with its change, or not at all."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

from runner.admin.context import Context
from runner.admin.lookup import visible_chains
from runner.engine.engine import Work
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.api import IsoTime
from runner.sdk.errors import InvalidError
from runner.store.db.connect import Connection
from runner.store.queries import audit
from runner.store.queries.audit import AuditRow
from runner.timing.instants import iso_millis

T = TypeVar("T")

MAX_NOTE_LENGTH = 2000


@dataclass
class AuditEntry:
    """One change or sign-in."""

    at: IsoTime
    who: str
    action: Annotated[str, "Such as `start`, `kill`, `approve`, `update` or `sign-in`."]
    chain: str | None
    run: str | None
    note: str | None


def record(
    uow: UnitOfWork,
    context: Context,
    action: str,
    chain: str | None = None,
    run: str | None = None,
    note: str | None = None,
) -> None:
    """Note that the context's actor has done something in this transaction."""
    mask = uow.project.secrets.mask
    note = mask(note[: 2 * MAX_NOTE_LENGTH])[:MAX_NOTE_LENGTH] if note else None
    who = context.actor.name.replace("\0", "").encode(errors="replace").decode()
    audit.add(uow.tx, AuditRow(uow.now, who, action, chain, run, note))


def audited(
    context: Context,
    work: Work[T],
    action: str,
    chain: str | None = None,
    run: str | None = None,
    note: str | None = None,
) -> Work[T]:
    """Return work that is recorded too, unless it raises or returns False or 0 for "no change"."""

    def recorded(uow: UnitOfWork) -> T:
        result = work(uow)
        if not (isinstance(result, int) and not result):
            record(uow, context, action, chain, run, note)
        return result

    return recorded


async def list_entries(
    context: Context,
    *,
    chain: str | None = None,
    run: str | None = None,
    who: str | None = None,
    before: str | None = None,
    limit: int = 50,
) -> tuple[list[AuditEntry], str | None]:
    """Return entries, newest first, and the `before` of the next page if there is one."""
    if before and not (before.isascii() and before.isdecimal() and len(before) < 19):
        raise InvalidError("`before` must be the `next` of an earlier page")
    if not all(text.isprintable() for text in (chain, run, who) if text):
        return [], None

    def read(connection: Connection) -> list[AuditRow]:
        chains = [chain] * context.may_see(chain) if chain else visible_chains(connection, context)
        return audit.read(
            connection,
            now=context.store.now(),
            chains=chains,
            run=run,
            who=who,
            before=int(before) if before else None,
            limit=limit + 1,
        )

    rows = await context.store.read(read)
    entries = [
        AuditEntry(iso_millis(row.at), row.who, row.action, row.chain, row.run, row.note)
        for row in rows[:limit]
    ]
    return entries, str(rows[limit - 1].seq) if len(rows) > limit else None
