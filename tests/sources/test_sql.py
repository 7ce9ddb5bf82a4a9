"""The sql trigger."""

import contextlib
import sqlite3

import psycopg
import pytest

from runner_executor_sql.trigger import SqlTrigger
from support.polling import Polled


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE t (id, part, note)")
        yield connection.execute, f"sqlite:///{tmp_path}/db"


def query(url, command="SELECT * FROM t", key="id", state=None):
    return Polled(SqlTrigger, {"url": url, "command": command, "key": key, "initial": True}, state)


def test_a_row_that_commits_after_a_later_one_still_fires(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as slow, psycopg.connect(url, autocommit=True) as quick:
        quick.execute("CREATE TABLE t (id serial, day date, total numeric)")
        bench = query(url)
        slow.execute("INSERT INTO t (day, total) VALUES ('2030-01-31', 1.10)")
        quick.execute("INSERT INTO t DEFAULT VALUES")
        assert bench.poll() == [{"id": 2, "day": None, "total": None}]
        slow.commit()
        assert bench.poll() == [{"id": 1, "day": "2030-01-31", "total": "1.10"}]


def test_keys_of_several_columns_shared_keys_and_null_keys(database):
    execute, url = database
    execute("INSERT INTO t VALUES (1, 'a', 'x'), (1, 'b', 'y'), (NULL, NULL, 'z'), (2, NULL, 'w')")
    for key, notes in (("id", "xw"), (["id", "part"], "xyw")):
        bench = query(url, key=key)
        assert [row["note"] for row in bench.poll()] == list(notes)
        assert bench.problem == "rows that start no run, as their key is null: 1"


def test_a_large_result_is_streamed_and_an_error_in_its_midst_ends_the_query(database):
    _, url = database
    rows = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n {}) SELECT id FROM n"
    bench = Polled(SqlTrigger, {"url": url, "command": rows.format("LIMIT 20000"), "key": "id"})
    assert (bench.poll(), len(bench.state)) == ([], 20_001)
    with pytest.raises(ValueError, match="no column ID, only id"):
        query(url, rows.format(""), "ID").poll()


def test_the_query_changes_nothing_and_says_why_it_fails(database):
    execute, url = database
    execute("INSERT INTO t (id) VALUES (1)")
    assert len(query(url, "DELETE FROM t RETURNING *").poll()) == 1
    with pytest.raises(ValueError, match="not a query"):
        query(url, "DELETE FROM t").poll()
    with pytest.raises(ValueError, match="no such table: typo"):
        query(url, "SELECT * FROM typo").poll()
    assert execute("SELECT count(*) FROM t").fetchone() == (1,)


def test_a_slip_in_the_plan_repeats_no_row_and_makes_no_file(database, tmp_path):
    execute, url = database
    execute("INSERT INTO t (id, note) VALUES (1, 'paid')")
    state = None
    for note, count in (("paid", 1), ("payd", 0), ("paid", 0)):
        bench = query(url, f"SELECT * FROM t WHERE note = '{note}'", state=state)
        assert len(bench.poll()) == count
        state = bench.state
    with pytest.raises(FileNotFoundError):
        query(f"{url}-typo").poll()
    assert not (tmp_path / "db-typo").exists()
