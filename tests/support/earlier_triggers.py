"""Stores of format 0001 whose triggers have state, which that format keyed by their position.

They were made with that release's command: `cd tests && python -m support.earlier_triggers PATH`.
"""

import contextlib
import gzip
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from support.building import chain
from support.postgres import Postgres, find_binaries
from support.sandbox import Sandbox

FOLDER = Path(__file__).parents[1] / "store/formats"
SET_CURSORS_BACK = """
    UPDATE trigger_state SET value = '[1500000000' || substr(value, length(value) - 20)
    WHERE key = '"runner.cursor"'
"""


def watcher(folder, **keys):
    return {"id": "file-watcher", "file_name": f"./{folder}/*.csv", "settle": "50ms", **keys}


def once(year):
    return {"id": "schedule", "schedule_interval": f"{year}-01-01T00:00", "catch_up": "all"}


def route(path, **keys):
    return {"id": "server", "server": {"id": "web", "path": path}, **keys}


def write_project(sandbox, files, times, routes):
    for name in ("a", "b", "new"):
        (sandbox.path / name).mkdir(exist_ok=True)
    sandbox.write_served(
        chain("FILES", "echo @GV(file_name) >> out.txt", triggers=files),
        chain("TIMES", "echo @RUNDATE(YYYY) >> out.txt", triggers=times),
        chain("POSTS", "echo posted >> out.txt", triggers=routes),
        retention="500y",
    )


def _leave_state(sandbox, command):
    sandbox.command = command
    write_project(
        sandbox, [watcher("a"), watcher("b")], [once(2020), once(2021)], [route("a"), route("b")]
    )
    sandbox.run("migrate")
    daemon = sandbox.start()
    for path in "ab":
        sandbox.post(f"/{path}", {}, {"Idempotency-Key": f"sent to {path}"})
    sandbox.wait(lambda: len(sandbox.lines()) == 2)
    daemon.stop()


def _make(command):
    with tempfile.TemporaryDirectory() as folder:
        _leave_state(sandbox := Sandbox(Path(folder)), command)
        file = sandbox.path / ".runner/runner.db"
        with contextlib.closing(sqlite3.connect(file)) as store:
            store.executescript(f"{SET_CURSORS_BACK}; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        (FOLDER / "0001-triggers.db.gz").write_bytes(gzip.compress(file.read_bytes()))

    binaries = find_binaries()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Postgres(binaries)) as server:
        _leave_state(Sandbox(Path(folder), url := server.new_database()), command)
        server.execute(SET_CURSORS_BACK, url.rpartition("/")[2])
        dump = subprocess.check_output([binaries / "pg_dump", "--inserts", "--no-owner", url])
        sql = re.sub(rb"(?m)^\\.*", b"", dump)  # lines for psql alone
        (FOLDER / "0001-triggers.sql.gz").write_bytes(gzip.compress(sql))


if __name__ == "__main__":
    _make(sys.argv[1])
