import json

from support.attempting import attempt_all


def test_times_local_files_and_procedures(sandbox, mariadb):
    load = "LOAD DATA LOCAL INFILE '{}' INTO TABLE shops (name)".format
    sandbox.write_file("shops.csv", "north\nsouth\n")
    sandbox.write_file("load.sql", f"-- the shops\n{load('shops.csv')}")
    cases = {
        "make": {"command": "CREATE TABLE shops (name TEXT); CREATE PROCEDURE p() SELECT 1"},
        "loaded": {"command": load("mystream"), "localInFile": "shops.csv"},
        "unnamed": {"command_file": "load.sql"},
        "times": {
            "command": "SELECT TIME '-01:00:00' AS a, TIME '838:59:59' AS b, TIME '7:05:09.25' AS c"
        },
        "called": {"command": "CALL p(); DELETE FROM shops RETURNING name"},
    }
    config = {"executors": [{"id": "db", "type": "mysql", "url": mariadb.new_database()}]}
    got = attempt_all(sandbox, "db", cases, read=["DB_AFFECTEDROWS"], config=config)
    assert (got.loaded.db_affectedrows, got.called.db_affectedrows) == ("2", "2")
    assert "localInFile" in got.unnamed.error
    assert json.loads(got.times.data) == [
        {"a": "-01:00:00", "b": "838:59:59", "c": "07:05:09.250000"}
    ]
