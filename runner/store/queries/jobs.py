"""PGQueuer inside our transactions, so that jobs commit together with their attempts."""

import random
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from hashlib import blake2b
from typing import TypeAlias

from pgqueuer.adapters.persistence import qb
from pgqueuer.domain.settings import DBSettings, Durability
from pgqueuer.queries import SyncQueries
from sqlalchemy import text

from runner.store.db.statements import Statement
from runner.store.db.transaction import Transaction
from runner.store.queries.cluster import NewJob

Call: TypeAlias = Callable[..., object]
"""Takes a statement with `$1` parameters, and their values."""

# Not validated, as that would read variables as common as CHANNEL and TRIGGER.
SETTINGS = DBSettings.model_construct(durability=Durability.balanced)
BUILDER = qb.QueryQueueBuilder(SETTINGS)
_MAX_AT_ONCE = 64
"""Its statement joins the new jobs to themselves, which under `INDEXES_ONLY` is quadratic."""

# PGQueuer serves by priority and then by arrival, so a job's priority is minus its turn. Alarms go
# before all turns. Its index of keys finds an owner's last turn: a key is the digits of the owner,
# of the turn and of a random number, and digits sort alike in every collation.
_ALARM = 1
_TURNS = Statement(
    lambda _: text(f"""
        SELECT
            (SELECT -priority FROM {SETTINGS.queue_table}
             WHERE entrypoint = line.entrypoint AND status = 'queued' AND priority < {_ALARM}
             ORDER BY priority DESC LIMIT 1),
            (SELECT -priority FROM {SETTINGS.queue_table}
             WHERE dedupe_key BETWEEN line.digits || '{"0" * 20}' AND line.digits || '{"9" * 20}'
                 AND status = 'queued'
             ORDER BY dedupe_key DESC LIMIT 1)
        FROM unnest((SELECT CAST(:entrypoints AS text[])), (SELECT CAST(:digits AS text[])))
            WITH ORDINALITY AS line (entrypoint, digits, number)
        ORDER BY number
    """)
)


class TransactionDriver:
    """PGQueuer's `SyncDriver` in a transaction of the store, so that jobs commit with our rows.

    It gives no rows. We need no job's id, and waiting for one would cost a round trip.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        self._call(query, *args)
        return []


def turns(
    tx: Transaction, lines: Collection[tuple[str, str]]
) -> dict[tuple[str, str], tuple[int | None, int | None]]:
    """For each entrypoint and owner: the first turn that waits there, and the owner's last."""
    entrypoints, digits = [name for name, _ in lines], [_digits(*line) for line in lines]
    found = tx.all(_TURNS, entrypoints=entrypoints, digits=digits) if lines else []
    return dict(zip(lines, found, strict=True))


def enqueue(jobs: Sequence[NewJob], call: Call) -> None:
    queries = SyncQueries(TransactionDriver(call), BUILDER)
    for start in range(0, len(jobs), _MAX_AT_ONCE):
        some = jobs[start : start + _MAX_AT_ONCE]
        queries.enqueue(
            [job.entrypoint for job in some],
            [job.payload for job in some],
            [_ALARM if job.delay else -job.turn for job in some],
            [timedelta(seconds=job.delay) for job in some],
            [None if job.delay else _key(job) for job in some],
        )


def _digits(entrypoint: str, owner: str) -> str:
    digest = blake2b(repr((entrypoint, owner)).encode(), digest_size=8).digest()
    return f"{int.from_bytes(digest):020}"


def _key(job: NewJob) -> str:
    return f"{_digits(job.entrypoint, job.owner)}{job.turn:010}{random.randrange(10**10):010}"


def drop(entrypoints: list[str], call: Call) -> None:
    TransactionDriver(call).fetch(BUILDER.build_delete_from_queue_query(), entrypoints)
