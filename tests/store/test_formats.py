"""Stored data opens, whole, in every later release."""

import contextlib
import gzip
import os
import sqlite3
from collections import Counter
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, make_url

from runner.store import schema
from runner.store.tables import metadata
from support import chain, stored_formats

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


def restore(request, sandbox, revision, database):
    stored_formats.write_project(sandbox)
    if database == "sqlite":
        stored = gzip.decompress((FORMATS / f"{revision}-under-way.db.gz").read_bytes())
        sandbox.write_file(".runner/runner.db", stored)
    else:
        server = request.getfixturevalue("postgres")
        url = sandbox.env["RUNNER_STORE"] = server.new_database()
        dump = gzip.decompress((FORMATS / f"{revision}-under-way.sql.gz").read_bytes())
        server.execute(dump.decode(), url.rpartition("/")[2])


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_store_is_not_upgraded_under_a_living_node_of_an_earlier_release(
    request, sandbox, database
):
    restore(request, sandbox, "0001", database)
    with contextlib.ExitStack() as living:
        if database == "sqlite":
            file = sandbox.path / ".runner/runner.db"
            with contextlib.closing(sqlite3.connect(file)) as connection:
                (node_id,) = connection.execute("SELECT id FROM nodes").fetchone()
            (folder := file.with_name("runner.db-nodes")).mkdir()
            os.mkfifo(folder / node_id)
            living.callback(os.close, os.open(folder / node_id, os.O_RDWR))
        else:
            session = psycopg.connect(sandbox.env["RUNNER_STORE"], autocommit=True)
            living.enter_context(session)
            session.execute(
                "SELECT set_config('application_name', 'runner ' || id, false) FROM nodes"
            )
        assert "stop all its nodes first" in sandbox.run("migrate", code=1).stderr
    sandbox.wait(lambda: "is upgraded from 0001" in sandbox.run("migrate", code=None).stdout)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_work_under_way_in_a_store_of_each_format_goes_on(request, sandbox, revision, database):
    restore(request, sandbox, revision, database)
    if database == "postgres":
        sandbox.run("migrate")
    sandbox.write_file("go", "")
    sandbox.start()
    sandbox.wait_for_runs(1, "WAITS")
    sandbox.run("kill", sandbox.runs("WAITS")[1]["id"])  # its wait has only now begun
    sandbox.wait_for_runs(10)
    assert Counter(sandbox.statuses()) == {"success": 9, "killed": 1}
    assert sorted(sandbox.lines()) == [
        *("EARLY 1", "EARLY 2", "EARLY 3", "ITEMS 2", "ITEMS 3", "waited")
    ]


def test_the_history_and_settings_of_the_first_format_open_whole(sandbox):
    """It was left by a daemon killed with one run under way and one queued behind it."""
    stored = gzip.decompress((FORMATS / "0001.db.gz").read_bytes())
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
