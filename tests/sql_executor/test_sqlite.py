import json

from support.attempting import attempt_all

CONFIG = {"executors": [{"id": "db", "type": "sql", "url": "sqlite:///data.db"}]}


def run(sandbox, cases, outside=None):
    cases = {name: {"command": command} for name, command in cases.items()}
    return attempt_all(sandbox, "db", cases, outside, ["DB_AFFECTEDROWS"], CONFIG)


def values(result):
    assert result.error is None
    return [value for row in json.loads(result.data) for value in row.values()]


def test_a_command_with_pragmas_is_done_whole_or_not_at_all(sandbox):
    add, fail = "INSERT INTO a VALUES (7)", "INSERT INTO nowhere VALUES (1)"
    got = run(
        sandbox,
        {
            "make": "PRAGMA journal_mode = WAL; CREATE TABLE a (id INTEGER PRIMARY KEY);"
            " CREATE TABLE b (a REFERENCES a); PRAGMA user_version = 1; PRAGMA wal_checkpoint",
            "before": f"PRAGMA foreign_keys = ON; {add}; INSERT INTO b VALUES (8)",
            "inside": f"{add}; PRAGMA defer_foreign_keys = ON; {fail}",
            "after": f"{add}; {fail}; VACUUM",
            "version": f"PRAGMA user_version = 2; {fail}",
            "attached": f"ATTACH 'other.db' AS other; {add}; {fail}; DETACH other",
            "between": f"{add}; PRAGMA foreign_keys = OFF; {add}",
            "left": "SELECT count(*), (SELECT * FROM pragma_user_version) FROM a",
            "late": f"{add}; VACUUM INTO 'data.db'",
            "own": "PRAGMA foreign_keys=OFF; BEGIN; INSERT INTO b VALUES (8); COMMIT;",
            "vacuumed": "WITH x AS (SELECT 1) INSERT INTO a VALUES (9); VACUUM; SELECT * FROM a",
        },
    )
    assert (got.make.error, got.own.error) == (None, None)
    assert got.before.error == "FOREIGN KEY constraint failed"
    for result in (got.inside, got.after, got.version, got.attached):
        assert result.error == "no such table: nowhere"
    assert got.between.error.startswith("PRAGMA FOREIGN_KEYS cannot be part of")
    assert values(got.left) == [0, 1]
    assert got.late.error.endswith("after the changes were committed")
    assert (values(got.vacuumed), got.vacuumed.db_affectedrows) == ([7, 9], "1")


def test_text_that_looks_like_a_number_keeps_its_digits_and_still_compares(sandbox):
    texts = ["1.10", "1.1", "1.0", "-0", " 5", "0.1234567890123456789", "0.00001", "42"]
    rows = ", ".join(f"(@GV(texts.{at}), @GV(texts.{at}))" for at in range(len(texts)))
    count = "SELECT count(*) FROM t WHERE {}".format
    got = run(
        sandbox,
        {
            "fill": f"CREATE TABLE t (version TEXT, price REAL); INSERT INTO t VALUES {rows}",
            "stored": "SELECT version FROM t ORDER BY rowid",
            "by_text": count("t.version = @GV(v)"),
            "by_number": count("price = @GV(v)"),
            "rounded": count("round(price, 2) = @GV(v)"),
            "product": count("1 * price = @GV(v)"),
            "above": count("price + 0 >= @GV(v)"),
            "set": "UPDATE t SET version = @GV(v) WHERE rowid = 8 RETURNING version",
        },
        {"texts": texts, "v": "1.10"},
    )
    assert values(got.stored) == texts
    assert (values(got.by_text), values(got.above), values(got.set)) == ([1], [4], ["1.10"])
    assert values(got.by_number) == values(got.rounded) == values(got.product) == [2]
