"""An attempt keeps its executor's state, and a result that was given from outside."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("state", sa.Text(), nullable=True))
    op.add_column("attempts", sa.Column("completion", sa.Text(), nullable=True))
