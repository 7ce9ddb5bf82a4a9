import contextlib
import json
import threading

import psycopg
import pytest

from support import chain, free_port, process, wait_for
from support.attempting import attempt_all
from support.pgbouncer import PgBouncer


@pytest.fixture
def database(postgres):
    return postgres.new_database().rpartition("/")[2]


@pytest.fixture
def config(postgres, database):
    entry = {"id": "db", "type": "@runnerty-executor-postgres", "host": "127.0.0.1"}
    entry |= {"port": str(postgres.port), "user": "postgres", "password": "hunter22"}
    return {"executors": [entry | {"database": database}]}


def test_runnertys_type_and_the_servers_own_syntax(sandbox, config):
    sandbox.write_file("in.csv", "1,a\n2,b\n")
    files = {
        "typed": r"""
            /* a /* nested ; */ comment */
            SELECT DATE @GVQ(day) + INTERVAL @QUOTE(@CONCAT(@GV(n), days)) AS later,
                E'\\\n@GV(x)' AS escaped,
                json_build_object('k', @GVQ(x)) AS built, @GV(n) * @GV(n) AS product,
                $q$ "; $1 $q$ AS dollars, @GV(tree)::jsonb ? 'k' AS has, @GV(x) IS NULL AS unset
        """,
        "block": "DO $$ BEGIN PERFORM @GV(x); END $$",
        "name": 'SELECT 1 AS "@GV(x)"',
    }
    cases = {n: {"command_file": str(sandbox.write_file(f"{n}.sql", t))} for n, t in files.items()}
    cases |= {
        "types": {
            "command": "SET TIME ZONE 'UTC'; SELECT 1.10 AS exact, 'NaN'::float AS nan,"
            " '2024-03-05 14:07Z'::timestamptz AS at, 'infinity'::date AS never,"
            " '1 mon'::interval AS span, ARRAY[1.5] AS list, '\\x0aff'::bytea AS raw"
        },
        "json": {"command": """SELECT '[1.5, 0.12345678901234567890, 9007199254740993]'::jsonb"""},
        "load": {
            "command": "CREATE TABLE t (n int, s text); COPY t FROM STDIN (FORMAT csv)",
            "localInFile": "in.csv",
        },
        "dump": {"command": "COPY (SELECT * FROM t) TO STDOUT", "fileExport": "out.tsv"},
        "returning": {"command": "WITH x AS (SELECT 3) INSERT INTO t SELECT *, 'c' FROM x"},
        "notice": {"command": "DO $$ BEGIN RAISE NOTICE 'done'; END $$"},
        "limited": {"command": "SELECT pg_sleep(500)", "statement_timeout": 100},
        "dropped": {
            "command": "SELECT nextval('tries'), pg_terminate_backend(pg_backend_pid())",
        },
        "tries": {"command": "SELECT last_value FROM tries"},
        "closed": {"command": "SELECT 1", "port": free_port()},
        "no_tls": {"command": "SELECT 1", "ssl": True},
    }
    cases = {"sequence": {"command": "CREATE SEQUENCE tries"}, **cases}
    outside = {"x": "a'b", "day": "2024-01-01", "n": 200, "tree": {"k": 1}}
    got = attempt_all(sandbox, "db", cases, outside, ["DB_COUNTROWS", "MSG_OUTPUT"], config)

    assert got.typed.error is None
    assert json.loads(got.typed.data) == [
        {"later": "2024-07-19T00:00:00", "escaped": "\\\na'b", "built": {"k": "a'b"}}
        | {"product": 40000, "dollars": ' "; $1 ', "has": True, "unset": False}
    ]
    assert "a value from outside" in got.block.error
    assert "a value from outside" in got.name.error
    assert json.loads(got.types.data) == [
        {"exact": "1.10", "nan": "NaN", "at": "2024-03-05T14:07:00+00:00", "never": "infinity"}
        | {"span": "1 mon", "list": ["1.5"], "raw": "0aff"}
    ]
    assert got.json.data == '[{"jsonb":[1.5,"0.12345678901234567890",9007199254740993]}]'
    assert (got.load.db_countrows, sandbox.read("out.tsv")) == ("2", "1\ta\n2\tb\n")
    assert (got.returning.db_countrows, got.notice.msg_output) == ("1", "done")
    assert "statement timeout" in got.limited.error
    assert (got.dropped.status, got.tries.data) == ("failed", '[{"last_value":1}]')
    assert "refused" in got.closed.error
    assert "SSL" in got.no_tls.error
    assert "hunter22" not in got.closed.console


def test_a_statement_does_not_outlive_runner(sandbox, config, postgres, database):
    def running():
        active = f"datname = '{database}' AND query LIKE '%pg_sleep%' AND state = 'active'"
        return postgres.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {active}")[0][0]

    slow = [
        process(f"P{n}", "db", {"command": "SELECT pg_sleep(500)", "max_connections": 2})
        for n in range(5)
    ]
    sandbox.write(chain("MAIN", *slow, triggers=[{"id": "immediate"}]), config=config)
    daemon = sandbox.start()
    sandbox.wait(lambda: running() == 2)
    daemon.kill()
    wait_for(lambda: running() == 0)


def test_behind_pgbouncer_nothing_passes_between_clients(sandbox, postgres, database):
    settings = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> ALL (%s)"
    empty = {"command": "SELECT 1 AS mine WHERE false"}
    cases = {
        "limited": {"command": "SELECT pg_sleep(500)", "statement_timeout": 100},
        "vacuum": {"command": "VACUUM pg_am", "statement_timeout": 60000},
        "own": {
            "command": "/**/ SET search_path = a; SET SESSION lock_timeout = 7; SHOW search_path"
        },
        **{f"empty{n}": empty | {"csvFileExport": f"{n}.csv"} for n in range(10)},
    }
    with contextlib.closing(PgBouncer(postgres, pool_size=1)) as pooler:
        url, is_done = pooler.url(database), threading.Event()

        def other_client():
            with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
                while not is_done.is_set():
                    connection.execute("SELECT %s AS theirs, pg_sleep(0.002)", [1])

        (other := threading.Thread(target=other_client)).start()
        try:
            config = {"executors": [{"id": "db", "type": "postgres", "url": url}]}
            got = attempt_all(sandbox, "db", cases, config=config)
        finally:
            is_done.set()
            other.join()
        with psycopg.connect(url) as connection:
            assert (
                connection.execute(settings, [["application_name", "client_encoding"]]).fetchall()
                == []
            )
    assert "statement timeout" in got.limited.error
    assert (got.vacuum.error, got.own.data) == (None, '[{"search_path":"a"}]')
    assert {sandbox.read(f"{n}.csv") for n in range(10)} == {"mine\n"}
