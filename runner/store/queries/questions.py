"""Parked attempts that wait for a person's answer. The question is in the attempt's state."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, func, select, tuple_

from runner.expressions.values import Json
from runner.store.queries.attempts import NEVER, AttemptKey, is_unfinished
from runner.store.tables import attempts, runs

STATE_KEY = "runner.question"


class Asked(NamedTuple):
    """An open question, with its attempt and its run."""

    run: int
    number: int
    process: str
    asked_at: float
    due_at: float
    state: str
    run_id: str
    chain: str
    root_chain: str

    @property
    def question(self) -> dict[str, Json]:
        return json.loads(self.state)[STATE_KEY]  # type: ignore[no-any-return]

    @property
    def deadline(self) -> float | None:
        return self.due_at if self.due_at < NEVER else None


def _open(now: float, chains: Collection[str] | None = None) -> Select[Any]:
    own = (
        attempts.c[name] for name in ("run", "number", "process", "started_at", "due_at", "state")
    )
    query = (
        select(*own, runs.c.id, runs.c.chain, runs.c.root_chain)
        .join_from(attempts, runs, runs.c.seq == attempts.c.run)
        # An answer or a kill makes it due at once.
        .where(*is_unfinished("queued"), attempts.c.due_at > now)
        .where(attempts.c.completion.is_(None), attempts.c.stop_requested == 0)
        .where(attempts.c.state.contains(f'"{STATE_KEY}": {{"message"'))
    )
    return query if chains is None else query.where(runs.c.chain.in_(chains))


def count(connection: Connection, now: float, chains: Collection[str] | None) -> int:
    return int(connection.scalar(_open(now, chains).with_only_columns(func.count())) or 0)


def page(
    connection: Connection,
    now: float,
    chains: Collection[str] | None,
    after: AttemptKey,
    limit: int,
) -> list[Asked]:
    """Those of the oldest runs first."""
    key = attempts.c.run, attempts.c.number
    query = _open(now, chains).where(tuple_(*key) > after).order_by(*key).limit(limit)
    return [Asked._make(row) for row in connection.execute(query)]


def under(connection: Connection, now: float, seqs: Collection[int]) -> list[tuple[int, Asked]]:
    """Those of these runs and of their descendants, each with the run that it is under."""
    is_open = runs.c.ended_at.is_(None)
    tops = select(runs.c.seq.label("top"), runs.c.seq).where(runs.c.seq.in_(seqs), is_open)
    tree = tops.cte(recursive=True)
    tree = tree.union_all(
        select(tree.c.top, runs.c.seq).where(runs.c.parent == tree.c.seq, is_open)
    )
    query = _open(now).add_columns(tree.c.top).join(tree, tree.c.seq == attempts.c.run)
    found = connection.execute(query.order_by(attempts.c.run, attempts.c.number))
    return [(row[-1], Asked._make(row[:-1])) for row in found]
