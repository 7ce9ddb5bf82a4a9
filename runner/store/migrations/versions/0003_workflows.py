"""What processes use, and the files and faults of notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("attempts", sa.Column("host", sa.Text()))
    op.add_column("attempts", sa.Column("cpu_time", sa.Double()))
    op.add_column("attempts", sa.Column("peak_memory", sa.BigInteger()))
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
