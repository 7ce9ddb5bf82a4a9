"""Which runs have outlived their retention, and deleting them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import bindparam, exists, func, or_, select

from runner.plan.model import Project
from runner.store import tables
from runner.store.db.transaction import Transaction
from runner.store.queries import rule_state
from runner.store.store import Store
from runner.timing.durations import parse_duration

ALWAYS_KEPT = 20

_RUNS, _LOGS, _CHAINS = tables.runs.c, tables.logs.c, tables.chains.c
_PAGE = 1000
_MAX_LOG_CHUNKS = 1000
_MAX_LOG_BYTES = 2**21


class Expired(NamedTuple):
    """A run that had outlived its retention when it was read."""

    seq: int
    chain: str
    root_chain: str
    scheduled_at: float
    ended_at: float


@dataclass
class Removed:
    """How much has been deleted."""

    runs: int = 0
    attempts: int = 0
    log_bytes: int = 0
    parents: int = 0

    def add(self, more: "Removed") -> None:
        for name, count in vars(more).items():
            setattr(self, name, getattr(self, name) + count)

    def counts(self) -> dict[str, int]:
        return {"runs": self.runs, "attempts": self.attempts, "log_bytes": self.log_bytes}


def _last_kept(*conditions: Any) -> Any:
    """The oldest of the newest runs that are always kept. NULL if there are not that many."""
    newest = select(_RUNS.seq).where(*conditions).order_by(_RUNS.seq.desc())
    return newest.offset(ALWAYS_KEPT - 1).limit(1).scalar_subquery()


def _first(column: Any, *conditions: Any) -> Any:
    return select(column).where(*conditions).order_by(_RUNS.seq).limit(1).scalar_subquery()


def _select_chains() -> Any:
    """Those that have runs, by hopping along the index: DISTINCT would read all of it."""
    names = select(func.min(_RUNS.chain).label("name")).cte("names", recursive=True)
    following = select(func.min(_RUNS.chain)).where(_RUNS.chain > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    its = _RUNS.chain == names.c.name
    return select(names.c.name, _last_kept(its), _first(_RUNS.created_at, its))


_OF_CHAIN = _RUNS.chain == bindparam("chain")
_PARENTS = tables.runs.alias("parents").c
_EVERY_CHAIN = _select_chains()
_BOUNDS = select(
    _first(_RUNS.seq, _OF_CHAIN, _RUNS.created_at.between(bindparam("cutoff"), bindparam("now"))),
    _last_kept(_OF_CHAIN, _RUNS.status != "skipped"),
    select(_CHAINS.last_run).where(_CHAINS.id == bindparam("chain")).scalar_subquery(),
)
_EXPIRED = (
    select(*(_RUNS[name] for name in Expired._fields))
    .where(_OF_CHAIN, _RUNS.seq > bindparam("after"), _RUNS.seq < bindparam("before"))
    .where(_RUNS.ended_at < bindparam("cutoff"), _RUNS.seq != bindparam("last_run"))
    .where(or_(_RUNS.status == "skipped", _RUNS.seq < bindparam("last_kept_that_ran")))
    .where(~exists().where(_PARENTS.seq == _RUNS.parent))
    .order_by(_RUNS.seq)
    .limit(_PAGE)
)
_LATEST_DEFINITION = (
    select(tables.definitions.c.document)
    .where(_OF_CHAIN, tables.definitions.c.version == _RUNS.definition)
    .order_by(_RUNS.seq.desc())
    .limit(1)
)


def find_expired(
    store: Store, project: Project, now: float, older_than: float | None
) -> Iterator[Expired]:
    """The runs to delete. It blocks, and holds no connection between two of them."""

    def rows(query: Any, **parameters: Any) -> Any:
        return store.read_now(lambda connection: connection.execute(query, parameters).all())

    for chain, last_kept, oldest_at in rows(_EVERY_CHAIN):
        if last_kept is None:
            continue
        cutoff = now - (_retention(store, project, chain) if older_than is None else older_than)
        if cutoff <= oldest_at <= now:
            continue
        ((first_young, that_ran, last_run),) = rows(_BOUNDS, chain=chain, cutoff=cutoff, now=now)
        page_after = partial(
            rows,
            _EXPIRED,
            chain=chain,
            cutoff=cutoff,
            before=min(last_kept, first_young or last_kept),
            last_kept_that_ran=that_ran or 0,
            last_run=last_run or 0,
        )
        page = page_after(after=0)
        yield from map(Expired._make, page)
        while len(page) == _PAGE:
            page = page_after(after=page[-1].seq)
            yield from map(Expired._make, page)


def _retention(store: Store, project: Project, chain_id: str) -> float:
    if chain := project.chains.get(chain_id):
        own = chain.retention
    else:  # it may only be disabled, or in another namespace, so what it last asked for holds
        document = store.read_now(lambda c: c.scalar(_LATEST_DEFINITION, {"chain": chain_id}))
        written = json.loads(document or "{}").get("retention")
        own = None if written is None else parse_duration(written)
    return project.config.retention if own is None else own


def _select_trees() -> Any:
    """For each run: when it ended, if it has children, and if it or a descendant is in use."""
    tree = select(_RUNS.seq.label("root"), _RUNS.seq, _RUNS.ended_at).where(_RUNS.seq.in_(_THESE))
    below = tree.cte("tree", recursive=True)
    children = select(below.c.root, _RUNS.seq, _RUNS.ended_at).where(_RUNS.parent == below.c.seq)
    all_ = below.union_all(children).c
    is_in_use = all_.ended_at.is_(None) | all_.seq.in_(select(tables.notifications.c.run))
    return select(
        all_.root,
        func.max(all_.ended_at).filter(all_.seq == all_.root),
        func.count() > 1,
        func.count().filter(is_in_use) > 0,
    ).group_by(all_.root)


_THESE: Any = bindparam("these", expanding=True)
_TREES = _select_trees()
_LOCK = select(_CHAINS.id).where(_CHAINS.id.in_(_THESE)).with_for_update()
_LOG_SIZES = (
    select(_LOGS.seq, func.length(_LOGS.data)).where(_LOGS.run.in_(_THESE)).limit(_MAX_LOG_CHUNKS)
)
_DELETE_LOGS = tables.logs.delete().where(_LOGS.seq.in_(_THESE))
_DELETE_JOURNAL = tables.journal.delete().where(tables.journal.c.run.in_(_THESE))
_DELETE_FAULTS = tables.notification_faults.delete().where(
    tables.notification_faults.c.run.in_(_THESE)
)
_DELETE_ATTEMPTS = tables.attempts.delete().where(tables.attempts.c.run.in_(_THESE))
_DELETE_RUNS = tables.runs.delete().where(_RUNS.seq.in_(_THESE))


def delete_some(tx: Transaction, runs: list[Expired], limit: int) -> tuple[Removed, list[Expired]]:
    """Returns what went, and what is left to do. A long log goes first, a piece at a time."""
    some, removed = {run.seq: run for run in runs[:limit]}, Removed()

    def execute(statement: Any, these: Any) -> Any:
        return tx.connection.execute(statement, {"these": list(these)})

    if tx.locks_rows:
        execute(_LOCK, {run.root_chain for run in some.values()}).all()
    # One may have been resumed since it was found. And a child needs its parent while in use.
    doomed = {
        seq: has_children
        for seq, ended_at, has_children, is_in_use in execute(_TREES, some)
        if ended_at == some[seq].ended_at and not is_in_use
    }
    chunks = []
    for seq, size in execute(_LOG_SIZES, doomed).all():
        chunks.append(seq)
        removed.log_bytes += size
        if removed.log_bytes >= _MAX_LOG_BYTES:
            break
    execute(_DELETE_LOGS, chunks)
    if len(chunks) == _MAX_LOG_CHUNKS or removed.log_bytes >= _MAX_LOG_BYTES:
        return removed, runs
    execute(_DELETE_JOURNAL, doomed)
    execute(_DELETE_FAULTS, doomed)
    removed.attempts = execute(_DELETE_ATTEMPTS, doomed).rowcount
    removed.runs = execute(_DELETE_RUNS, doomed).rowcount
    removed.parents = sum(doomed.values())
    by_time = sorted((some[seq] for seq in doomed), key=lambda run: run.scheduled_at)
    for chain, until in sorted({run.chain: run.scheduled_at for run in by_time}.items()):
        known = rule_state.load(tx, "pruned", chain).get("until", until)
        rule_state.save(tx, "pruned", chain, {"until": max(known, until)})
    return removed, runs[limit:]
