"""The schema, for SQLite and PostgreSQL alike. A change here needs a migration.

Instants are epoch seconds. JSON is ASCII text, so NUL and non-UTF-8 file names survive.
A few tables and columns have an older name in the database than here; both are given.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
    text,
)

metadata = MetaData()

_Serial = BigInteger().with_variant(Integer, "sqlite")  # only INTEGER aliases SQLite's rowid


def _required(name: str, kind: Any, stored_as: str = "") -> Column[Any]:
    return Column(stored_as or name, kind, key=name, nullable=False)


def _key(name: str, kind: Any, stored_as: str = "") -> Column[Any]:
    return Column(stored_as or name, kind, key=name, primary_key=True, autoincrement=False)


def _later(name: str, kind: Any) -> Column[Any]:
    """A column that is empty in a new row, so that inserts leave it out."""
    return Column(name, kind, info={"later": True})


def _partial(name: str, *columns: Any, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


@event.listens_for(metadata, "before_create")
def describe_for_postgres(*_: object, **__: object) -> None:
    """Put off, because naming a dialect imports it, which every command would have to wait for."""
    for index in (index for table in metadata.tables.values() for index in table.indexes):
        index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]


runs = Table(
    "runs",
    metadata,
    Column("seq", _Serial, primary_key=True),
    _required("id", Text),
    _required("chain", Text),
    _required("status", Text),
    _required("trigger", Text),
    _required("created_at", Double),
    _required("scheduled_at", Double),
    # The chain whose row is the lock for this run: its own, or that of its topmost parent.
    _required("root_chain", Text, stored_as="family"),
    Column("definition", Text),
    Column("key", Text),
    Column("reason", Text),
    # How many firings a skip stands for.
    _required("count", Integer),
    # Where it waits for its turn: "queue:NAME", or "chain:ID". A child run has none.
    Column("lane", Text, key="queue"),
    _required("priority", Double),
    # Why a queued run may not start yet: "pause", "blocked" or "later".
    Column("held", Text),
    # The only node that may work on it, or "".
    _required("pinned", Text),
    _required("quiet", Integer),
    Column("cause", Text),
    Column("parent", BigInteger),
    Column("parent_process", Text),
    # The number of the parent's journal entry that made it and its siblings.
    Column("brood", Integer, key="batch"),
    # How it relates to the runs that were made with it: "child", "serie", "parallel", "call",
    # "item" or "backfill".
    Column("link", Text),
    Column("started_at", Double),
    Column("ended_at", Double),
    _required("inputs", Text),
    # JSON: the weight that it takes of each pool. Without it, only a place in its queue.
    Column("pools", Text),
    # A child's place among the items of its batch, from 0.
    Column("position", Integer),
    # JSON: what a called run or an item gives its parent.
    Column("result", Text),
    # The W3C traceparent of whoever caused it, while tracing is on.
    Column("traceparent", Text),
    # The user, token or "os:NAME" that started it, or the run that led to it.
    Column("started_by", Text),
    # When a run that is held as "later" may start.
    Column("not_before", Double),
    Index("runs_by_id", "id", unique=True),
    Index("runs_by_chain", "chain", "seq"),
    _partial("runs_by_key", "chain", "trigger", "key", where="key IS NOT NULL", unique=True),
    _partial("runs_unfinished", "status", "chain", "seq", where="ended_at IS NULL"),
    _partial(
        "runs_by_parent", "parent", "batch", "status", "chain", "seq", where="parent IS NOT NULL"
    ),
    _partial(
        "runs_by_position", "parent", "batch", "chain", "position", where="position IS NOT NULL"
    ),
    _partial("runs_by_date", "chain", "scheduled_at", "seq", where="parent IS NULL"),
    _partial("runs_in_trouble", "status", "seq", where="reason IS NOT NULL"),
    _partial("runs_in_trouble_by_chain", "chain", "status", "seq", where="reason IS NOT NULL"),
    _partial("runs_not_quiet", "seq", where="quiet = 0"),
)
runs.append_constraint(
    _partial(
        "runs_in_line",
        *(runs.c.queue, runs.c.priority.desc(), runs.c.seq),
        where="status = 'queued' AND held IS NULL AND lane IS NOT NULL",
    )
)

# A run's state is the replay of its journal, so any node can bring its copy up to date cheaply.
journal = Table(
    "steps",
    metadata,
    _key("run", BigInteger),
    _key("number", Integer),
    Column("process", Text),
    _required("kind", Text),
    _required("at", Double),
    Column("data", Text),
    sqlite_with_rowid=False,
)

attempts = Table(
    "attempts",
    metadata,
    _key("run", BigInteger),
    # That of the journal entry that made it.
    _key("number", Integer),
    _required("process", Text),
    _required("status", Text),
    _required("retry", Integer),
    _required("losses", Integer),
    _required("pool", Text),
    _required("worker_group", Text),
    _required("pinned", Text),
    _required("due_at", Double),
    Column("queue", Text),
    _required("priority", Double),
    Column("node", Text),
    _required("stop_requested", Integer),
    Column("pid", Integer),
    Column("pid_started_at", Double),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("code", BigInteger),
    Column("error", Text),
    Column("summary", Text),
    # JSON: what its executor has saved, and the result that was given from outside.
    Column("state", Text),
    Column("completion", Text),
    # As for runs.
    _later("pools", Text),
    # The machine that claimed it.
    _later("host", Text),
    # What its processes used, in seconds and in bytes.
    _later("cpu_time", Double),
    _later("peak_memory", BigInteger),
    _partial("attempts_unfinished", "status", "pinned", "pool", "due_at", where="ended_at IS NULL"),
    sqlite_with_rowid=False,
)
attempts.append_constraint(
    _partial(
        "attempts_in_line",
        *(attempts.c.queue, attempts.c.priority.desc(), attempts.c.due_at),
        where="status = 'held'",
    )
)

logs = Table(
    "logs",
    metadata,
    Column("seq", _Serial, primary_key=True),
    _required("run", BigInteger),
    _required("attempt", Integer),
    _required("stream", Text),
    _required("at", Double),
    _required("data", LargeBinary),
    Index("logs_by_run", "run", "seq"),
)

definitions = Table("definitions", metadata, _key("version", Text), _required("document", Text))

chains = Table(
    "chains",
    metadata,
    _key("id", Text),
    # Of its runs that have no parent. Counting a backlog on each firing would be too slow.
    _required("running", Integer),
    _required("queued", Integer),
    Column("paused_at", Double),
    Column("unpaused_at", Double),
    # JSON: when each of its pauses ends, or null. "own" is by name, and "all" from `pause --all`.
    Column("pauses", Text),
    # When the last of them ends.
    Column("paused_until", Double),
    # The skip that stands for the latest refusals.
    Column("refusal", BigInteger),
    Column("refusal_at", Double),
    # The run that ended last, and totals that pruning does not touch.
    Column("last_run", BigInteger),
    Column("last_status", Text),
    Column("last_success_run", BigInteger),
    Column("last_success_at", Double),
    _required("successes", BigInteger),
    _required("failures", BigInteger),
)

# Named queues, of runs and of processes.
queues = Table(
    "queues", metadata, _key("name", Text, stored_as="lane"), _required("running", Integer)
)

trigger_state = Table(
    "trigger_state",
    metadata,
    _key("chain", Text),
    _key("trigger", Text),
    _key("key", Text),
    _required("value", Text),
    sqlite_with_rowid=False,
)

shared_values = Table(
    "shared_values",
    metadata,
    _key("name", Text),
    _required("version", BigInteger),
    _required("value", Text),
    _later("shared_at", Double),
    Index("shared_values_by_version", "version"),
)

notifications = Table(
    "notifications",
    metadata,
    Column("seq", _Serial, primary_key=True),
    # The node that sends it, or "" until a daemon adopts it.
    _required("node", Text),
    _required("destination", Text, stored_as="lane"),
    _required("due_at", Double),
    _required("tries", Integer),
    Column("run", BigInteger),
    _required("payload", Text),
    Index("notifications_in_line", "node", "destination", "due_at", "seq"),
)

# The files that a stored notification attaches, as they were at its event.
notification_files = Table(
    "notification_files",
    metadata,
    _key("notification", Text),
    _key("number", Integer),
    _required("content", LargeBinary),
)

# The notifications of a run that were dropped, or went out with a part missing.
notification_faults = Table(
    "notification_faults",
    metadata,
    Column("seq", _Serial, primary_key=True),
    _required("run", BigInteger),
    _required("at", Double),
    _required("notifier", Text),
    _required("event", Text),
    Column("process", Text),
    _required("error", Text),
    Index("notification_faults_by_run", "run"),
)

audit = Table(
    "audit",
    metadata,
    Column("seq", _Serial, primary_key=True),
    _required("at", Double),
    _required("who", Text),
    _required("action", Text),
    Column("chain", Text),
    # The run's id, since an entry outlasts its run.
    Column("run", Text),
    Column("note", Text),
    Index("audit_by_time", "at"),
    Index("audit_by_chain", "chain", "seq"),
)

nodes = Table(
    "nodes",
    metadata,
    _key("id", Text),
    _required("role", Text),
    _required("state", Text),
    _required("host", Text),
    _required("pid", Integer),
    _required("version", Text),
    # JSON: the worker groups that it serves.
    _required("groups", Text),
    _required("started_at", Double),
    _required("seen_at", Double),
)

stored_chains = Table(
    "stored_chains",
    metadata,
    _key("id", Text),
    _required("kind", Text),
    _required("document", Text),
    _required("created_at", Double),
    _required("updated_at", Double),
)

# JSON that a rule keeps between runs: a circuit's counters, a chain's failures in a row.
rule_state = Table(
    "memories", metadata, _key("kind", Text), _key("name", Text), _required("state", Text)
)

settings = Table("settings", metadata, _key("name", Text), _required("value", Text))
