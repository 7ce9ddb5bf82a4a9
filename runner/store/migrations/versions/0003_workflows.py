"""Pools, items and results; who started a run, and when it may; pauses; the audit trail."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _partial_index(name: str, columns: list[str | sa.TextClause], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, "runs", columns, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    op.add_column("runs", sa.Column("pools", sa.Text()))
    op.add_column("runs", sa.Column("position", sa.Integer()))
    op.add_column("runs", sa.Column("result", sa.Text()))
    op.add_column("runs", sa.Column("traceparent", sa.Text()))
    op.add_column("runs", sa.Column("started_by", sa.Text()))
    op.add_column("runs", sa.Column("not_before", sa.Double()))
    op.add_column("chains", sa.Column("pauses", sa.Text()))
    op.add_column("chains", sa.Column("paused_until", sa.Double()))
    _partial_index(
        "runs_by_position", ["parent", "brood", "chain", "position"], "position IS NOT NULL"
    )
    _partial_index("runs_by_date", ["chain", "scheduled_at", "seq"], "parent IS NULL")
    op.drop_index("runs_in_line")
    _partial_index(
        "runs_in_line",
        ["lane", sa.text("priority DESC"), "seq"],
        "status = 'queued' AND held IS NULL AND lane IS NOT NULL",
    )
    op.add_column("attempts", sa.Column("pools", sa.Text()))
    op.add_column("attempts", sa.Column("host", sa.Text()))
    op.add_column("attempts", sa.Column("cpu_time", sa.Double()))
    op.add_column("attempts", sa.Column("peak_memory", sa.BigInteger()))
    op.add_column("shared_values", sa.Column("shared_at", sa.Double()))
    op.execute(sa.text("UPDATE shared_values SET shared_at = :now").bindparams(now=time.time()))
    op.create_table(
        "notification_files",
        sa.Column("notification", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "notification_faults",
        sa.Column("seq", _SERIAL, primary_key=True),
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("notifier", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("process", sa.Text()),
        sa.Column("error", sa.Text(), nullable=False),
    )
    op.create_index("notification_faults_by_run", "notification_faults", ["run"])
    op.create_table(
        "audit",
        sa.Column("seq", _SERIAL, primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("chain", sa.Text()),
        sa.Column("run", sa.Text()),
        sa.Column("note", sa.Text()),
    )
    op.create_index("audit_by_time", "audit", ["at"])
    op.create_index("audit_by_chain", "audit", ["chain", "seq"])
