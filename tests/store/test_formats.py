"""Stored data opens, whole, in every later release."""

import contextlib
import gzip
import sqlite3
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, make_url

from runner.store import schema
from runner.store.tables import metadata
from support import chain

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_migrations_build_the_schema_that_a_new_store_gets(request, database):
    url = "sqlite://"
    if database == "postgres":
        url = make_url(request.getfixturevalue("postgres").new_database()).set(
            drivername="postgresql+psycopg"
        )
    engine = create_engine(url)
    with engine.begin() as connection:
        schema.upgrade(connection)
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISIONS[-1]
        assert compare_metadata(context, metadata) == []
    engine.dispose()


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_a_store_of_each_released_format_opens_and_goes_on(sandbox, revision):
    """Each was left by a daemon killed with one run under way and one queued behind it."""
    stored = gzip.decompress((FORMATS / f"{revision}.db.gz").read_bytes())
    sandbox.write_file(".runner/runner.db", stored)
    sandbox.write(
        chain("LATER", "echo shared @GV(GOT_ROWS) >> out.txt"),
        retention="500y",
        config={"circuits": {"c": {}}},
    )
    history = sandbox.json("runs")[::-1]
    assert [(run["chain"], run["status"]) for run in history] == [
        ("LOAD", "failed"),
        ("LOAD", "running"),
        ("LOAD", "queued"),
    ]
    failed = history[0]["id"]
    assert sandbox.run("logs", failed, "--process", "FETCH").stdout == "fetched é\n"
    assert [(one["id"], one["state"]) for one in sandbox.json("chains", "kept")] == [
        ("kept", "paused")
    ]
    assert sandbox.json("circuits")[0]["failure_count"] == 1

    sandbox.write_file("mended", "")
    sandbox.start()
    sandbox.wait_for_runs(3)
    sandbox.run("resume", failed, "--wait")
    sandbox.force("LATER")
    assert sandbox.statuses("LOAD") == ["success", "failed", "success"]
    assert sandbox.lines() == ["fetch wed; x", "save wed; x 7", "save mon 7", "shared 7"]


def test_a_store_from_a_newer_release_is_refused_untouched(sandbox):
    sandbox.write(chain("MAIN", "true"))
    sandbox.force()
    file = sandbox.path / ".runner/runner.db"
    with contextlib.closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = file.read_bytes()
    for arguments in ([], ["runs"], ["migrate"], ["-f", "MAIN", "--end"]):
        assert "from a newer release" in sandbox.run(*arguments, code=1).stderr
    assert file.read_bytes() == before
