"""Alembic runs inside the transaction that `runner.store.schema` has opened."""

from alembic import context

from runner.store.tables import describe_for_postgres, metadata

describe_for_postgres()
context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite alters a table by copying it
)
context.run_migrations()
