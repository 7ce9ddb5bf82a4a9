"""Each test runs on SQLite, PostgreSQL and MariaDB."""

import csv
import json
from datetime import datetime

import openpyxl
import pytest

from support import chain, process
from support.attempting import attempt_all

NASTY = "O'Brien \\'; DROP TABLE people; -- 100% é"
PEOPLE = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, name VARCHAR(99));  -- isn't ; the end
    INSERT INTO people VALUES (1, 'Ann'), (2, '50% off; now'), (3, '500 off');
"""


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def backend(request):
    return request.param


@pytest.fixture
def url(request, backend, tmp_path):
    if backend == "sqlite":
        return f"sqlite:///{tmp_path}/data.db"
    return request.getfixturevalue("mariadb" if backend == "mysql" else "postgres").new_database()


@pytest.fixture
def run(sandbox, url):
    def run(cases, outside=None, read=()):
        config = {"executors": [{"id": "db", "type": "sql", "url": url}]}
        cases = {"people": PEOPLE, **cases}
        cases = {k: {"command": v} if isinstance(v, str) else v for k, v in cases.items()}
        got = attempt_all(sandbox, "db", cases, outside, read, config)
        assert got.people.error is None
        return got

    return run


def column(result):
    assert result.error is None
    return [next(iter(row.values())) for row in json.loads(result.data)]


def cells(path):
    return [[(one.value, one.data_type) for one in row] for row in openpyxl.open(path).active]


def test_rows_and_counts_become_values(run):
    got = run(
        {
            "rows": "SELECT id, name FROM people WHERE id < 3 ORDER BY id",
            "none": "SELECT id FROM people WHERE id = 0",
            "same_names": "SELECT 1 AS a, 2 AS a, 3 AS a_2",
            "change": "UPDATE people SET name = 'x' WHERE id > 1",
            "halfway": "DELETE FROM people; SELECT * FROM nowhere",
            "after": "SELECT count(*) FROM people",
            "empty": "-- nothing",
            "returning": "INSERT INTO people VALUES (4, 'a'), (5, 'b') RETURNING id;"
            " SELECT 1; DELETE FROM people WHERE id = 5 RETURNING name",
        },
        read=["DB_COUNTROWS", "DB_FIRSTROW", "DB_FIRSTROW_NAME", "DB_AFFECTEDROWS", "ERR_OUTPUT"],
    )
    assert got.rows.data == '[{"id":1,"name":"Ann"},{"id":2,"name":"50% off; now"}]'
    assert (got.rows.db_countrows, got.rows.db_firstrow_name) == ("2", "Ann")
    assert got.rows.db_firstrow == '{"id":1,"name":"Ann"}'
    assert (got.none.data, got.none.db_countrows, got.none.db_firstrow) == ("[]", "0", "")
    assert json.loads(got.same_names.data) == [{"a": 1, "a_3": 2, "a_2": 3}]
    assert (got.change.data, got.change.db_affectedrows, got.change.db_countrows) == ("", "2", "2")
    assert "nowhere" in got.halfway.err_output
    assert column(got.after) == [3]
    assert got.empty.error == "the command is empty"
    assert (column(got.returning), got.returning.db_affectedrows) == (["b"], "3")


def test_outside_values_are_bound_wherever_they_stand(sandbox, run):
    sandbox.write_file(
        "find.sql",
        "\ufeff-- @GV(x)\r\nSELECT id FROM people\r\nWHERE name = @GVQ(who) OR id = @GV(own)\r\n"
        "ORDER BY id;\r\n",
    )
    ids = "SELECT id FROM people WHERE {} ORDER BY id".format
    got = run(
        {
            "insert": "INSERT INTO people VALUES (4, @GV(x)), (5, @GVQ(x));"
            " INSERT INTO people VALUES (6, @QUOTE(@ESCAPE(@GV(x)))), (@GV(seven), @GVQ(code))",
            "inside": "INSERT INTO people VALUES (8, @GVQ(two));"
            " UPDATE people SET name='it''s @GV(x), @GV(code)' WHERE id = 8",
            "names": "SELECT name FROM people WHERE id > 3 ORDER BY id",
            "like": ids("name LIKE @QUOTE(@CONCAT(@GV(percent), %))"),
            "pattern": ids("name LIKE @GVQ(percent)"),
            "escape": ids("name LIKE @QUOTE(@CONCAT(@GV(percent), %)) ESCAPE '#'"),
            "listed": ids("id IN (@GV(ids)) AND id % 2 = 1"),
            "between": ids("id BETWEEN @GV(two) AND @GV(two)"),
            "limit": "SELECT id FROM people ORDER BY id LIMIT @GV(two) OFFSET @GV(n)",
            "number": "SELECT count(*) FROM people HAVING count(*) > @GV(two)",
            "not_code": ids("name = @GV(always)"),
            "zero": ids("name = @GV(zero)"),
            "file": {"command_file": "find.sql", "args": {"who": "@GV(x)", "own": 1}},
            "raw": "SELECT count(*) FROM @RAW(@GV(table))",
        },
        {"x": NASTY, "seven": 7, "code": "007", "percent": "50%", "ids": [1, 2, 3], "two": "2"}
        | {"n": 1, "always": "'' OR 1=1", "zero": "0", "table": "people"},
    )
    assert (got.insert.error, got.inside.error) == (None, None)
    assert column(got.names) == [NASTY, NASTY, NASTY, "007", f"it's {NASTY}, 007"]
    assert column(got.like) == column(got.escape) == column(got.between) == [2]
    assert column(got.pattern) == column(got.limit) == [2, 3]
    assert column(got.listed) == [1, 3]
    assert column(got.number) == column(got.raw) == [8]
    assert column(got.not_code) == column(got.zero) == []
    assert column(got.file) == [1, 4, 5, 6]


def test_outside_values_are_refused_where_only_code_can_stand(run):
    refused = {
        "whole": "@GV(v)",
        "second": "DELETE FROM people; @GV(v)",
        "table": "SELECT * FROM @GV(v)",
        "suffix": "SELECT * FROM people_@GV(v)",
        "field": "SELECT people.@GV(v) FROM people",
        "order": "SELECT * FROM people ORDER BY @GV(v)",
        "second_order": "SELECT * FROM people ORDER BY id, @GV(v) DESC",
        "condition": "DELETE FROM people WHERE @GV(v)",
        "bracketed": "DELETE FROM people WHERE id > 0 AND (@GV(v))",
        "database": {"command": "SELECT 1", "database": "@GV(v)"},
        "file": {"command_file": "sql/@GV(v)"},
        "export": {"command": "SELECT 1", "csvFileExport": "out/@GV(up)"},
    }
    got = run(refused | {"after": "SELECT count(*) FROM people"}, {"v": "1=0", "up": "../x"})
    for name in refused:
        assert "a value from outside" in getattr(got, name).error, name
    assert column(got.after) == [3]


def test_large_results_are_refused_or_go_to_files(sandbox, run):
    digits = "(" + " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10)) + ")"

    def rows(power):
        return f"SELECT '{'x' * 2000}' AS t FROM " + ", ".join(
            f"{digits} d{n}" for n in range(power)
        )

    files = {"csvFileExport": "o/p.csv", "jsonFileExport": "o/p.json", "xlsxFileExport": "o/p.xlsx"}
    sandbox.write_file("old.csv", "old")
    got = run(
        {
            "endless": rows(9),
            "saved": {"command": rows(4), "csvFileExport": "big.csv"},
            "formula": "INSERT INTO people VALUES (-4, '=1+1')",
            "all": {"command": "SELECT * FROM people ORDER BY id", **files},
            "none": {"command": "SELECT * FROM people WHERE id = 0", "csvFileExport": "none.csv"},
            "failed": {"command": "SELECT * FROM nowhere", "csvFileExport": "old.csv"},
        },
        read=["DB_COUNTROWS"],
    )
    assert "over 16 MB" in got.endless.error
    assert (got.saved.db_countrows, len(sandbox.lines("big.csv"))) == ("10000", 10001)
    assert list(csv.reader(sandbox.lines("o/p.csv")))[:3] == [
        *(["id", "name"], ["-4", "'=1+1"], ["1", "Ann"])
    ]
    assert json.loads(sandbox.read("o/p.json"))[0] == {"id": -4, "name": "=1+1"}
    assert cells(sandbox.path / "o/p.xlsx")[1] == [(-4, "n"), ("=1+1", "s")]
    assert (sandbox.read("none.csv"), sandbox.read("old.csv")) == ("id,name\n", "old")


def test_exported_text_stays_in_its_cell_and_numbers_and_dates_keep_their_type(
    sandbox, run, backend
):
    texts = [
        "a\r=1+1",
        "b\n=1+1",
        "\n=1",
        'c|"d',
        "<r><f>1+1</f></r>",
        "{=1}",
        "2030-01-31",
        "1.10",
    ]
    values = ", ".join(f"({at}, @GV(texts.{at}))" for at in range(len(texts)))
    listed = {"command": "SELECT name FROM people ORDER BY id"}
    typed = "SELECT avg(n), max(day), max(at), max(id) FROM typed"
    got = run(
        {
            "fill": f"DELETE FROM people; INSERT INTO people VALUES {values}",
            "text": listed | {"csvFileExport": "a.csv", "xlsxFileExport": "a.xlsx"},
            "bars": listed | {"csvFileExport": "b.csv", "csvOptions": {"rowDelimiter": "|"}},
            "table": "CREATE TABLE typed (n INTEGER, day DATE, at TIMESTAMP, id DECIMAL(18));"
            " INSERT INTO typed VALUES (1, '2030-01-31', '2030-01-31 14:07:09', 1234567890123456);"
            " INSERT INTO typed (n) VALUES (1), (2)",
            "typed": {"command": typed, "xlsxFileExport": "typed.xlsx"},
        },
        {"texts": texts},
    )
    assert (got.fill.error, got.typed.error) == (None, None)
    guarded = [f"'{text}" if text[0] == "\n" else text for text in texts]
    with (sandbox.path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [[text] for text in ("name", *guarded)]
    assert (sandbox.path / "b.csv").read_bytes().startswith(b'name|"a\r=1+1"|"b\n=1+1"|')
    in_sheet = [[(text.replace("\r", "_x000D_"), "s")] for text in texts]
    assert cells(sandbox.path / "a.xlsx")[1:] == in_sheet
    average, *dates, id_ = cells(sandbox.path / "typed.xlsx")[1]
    assert (average, id_) == ((pytest.approx(4 / 3, 1e-4), "n"), ("1234567890123456", "s"))
    if backend != "sqlite":  # which has no such types
        assert dates == [(datetime(2030, 1, 31), "d"), (datetime(2030, 1, 31, 14, 7, 9), "d")]


def test_a_timeout_stops_the_statement_and_undoes_the_command(run, backend):
    endless = {
        "sqlite": "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r)"
        " SELECT max(n) FROM r",
        "postgresql": "SELECT pg_sleep(500)",
        "mysql": "SELECT SLEEP(500)",
    }[backend]
    slow = {"command": f"DELETE FROM people; {endless}", "process": {"timeout": {"delay": "1s"}}}
    # While the first still ran, this would wait for its locks.
    got = run({"slow": slow, "after": "UPDATE people SET name = 'x'"}, read=["DB_AFFECTEDROWS"])
    assert (got.slow.status, got.after.db_affectedrows) == ("timeout", "3")


def test_a_trigger_or_routine_keeps_its_semicolons(run, backend):
    add = "INSERT INTO people VALUES (CASE WHEN 1 = 1 THEN 9 END, 'a;b');"
    make, use = {
        "sqlite": (f"CREATE TRIGGER t AFTER DELETE ON people BEGIN {add} END", "VACUUM"),
        "postgresql": (f"CREATE PROCEDURE p() BEGIN ATOMIC {add} END; CALL p()", "VACUUM"),
        "mysql": (f"CREATE PROCEDURE p() BEGIN {add} END; CALL p()", "SELECT 1"),
    }[backend]
    command = f"{make}; DELETE FROM people WHERE id = @GV(n); SELECT max(id) FROM people"
    got = run({"make": command, "alone": use}, {"n": 1})
    assert (column(got.make), got.alone.error) == ([9], None)


def test_mistakes_show_at_load(sandbox):
    sqlite = {"url": "sqlite://", "command": "SELECT 1"}
    wrong = {
        "url must look like": sqlite | {"url": "data.db"},
        '"command" or "command_file"': {"url": "sqlite://"},
        "do not go together": sqlite | {"command_file": "a.sql"},
        "sqlite does not use this key": sqlite | {"ssl": True},
        "path in localInFile": {
            "url": "mysql://a.invalid",
            "command": "LOAD DATA LOCAL INFILE 'a'",
        },
    }
    steps = (process(f"P{n}", "sql", one) for n, one in enumerate(wrong.values()))
    sandbox.write(chain("MAIN", *steps))
    errors = sandbox.run("validate", code=2).stderr
    assert [message for message in wrong if message not in errors] == []

    commands = ["SELECT 1", "SELECT a @ENV(HOME)@RESULT(P0)", "SELECT * FROM @RESULT(P0)"]
    steps = (process(f"P{n}", "sql", sqlite | {"command": one}) for n, one in enumerate(commands))
    sandbox.write(chain("MAIN", *steps))
    [error] = sandbox.run("validate", code=2).stderr.splitlines()
    assert "[P2].exec: a value from outside cannot be a statement or a name" in error
