"""Stores that a killed daemon left with work under way, one of each format for each database.

To add those of a new format: `cd tests && python -m support.stored_formats`.
"""

import contextlib
import gzip
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from support.building import chain, process, shell
from support.postgres import Postgres, find_binaries
from support.sandbox import RUNNER, Sandbox

FOLDER = Path(__file__).parents[1] / "store/formats"
HOLD = "until [ -e go ]; do sleep 0.05; done"


def write_project(sandbox):
    """`ITEMS` stops in its second item, `EARLY` before it has items, and `WAITS` in its wait."""

    def parent(chain_id, first):
        objects = {"objects": [{"n": 1}, {"n": 2}, {"n": 3}]}
        lists = process("LIST", "iterable", objects, depends_process="FIRST")
        lists |= {"output_iterable": "PROCESS_EXEC_DATA_OUTPUT", "fail_on_child_fail": True}
        return chain(chain_id, shell("FIRST", first, on_lost="rerun"), lists)

    def items(chain_id):
        command = f"[ @GV(n) = 1 ] || {HOLD}; echo {chain_id} @GV(n) >> out.txt"
        cause = {"chain_id": chain_id, "process_id": "LIST"}
        each = chain(f"OF_{chain_id}", shell("P", command, on_lost="rerun"), depends_chains=cause)
        return each | {"iterable": "serie", "input": [{"n": "n"}]}

    waits = process("WAIT", "wait", {"time": "20s"}, queue="db")
    sandbox.write(
        *(parent("ITEMS", "true"), items("ITEMS"), parent("EARLY", HOLD), items("EARLY")),
        chain("WAITS", waits, shell("AFTER", "echo waited >> out.txt", depends_process="WAIT")),
        retention="500y",
        node_timeout="1s",
    )


def _leave_under_way(sandbox):
    write_project(sandbox)
    sandbox.run("migrate")
    sandbox.start()
    for chain_id in ("ITEMS", "EARLY", "WAITS", "WAITS"):
        sandbox.run("start", chain_id)
    sandbox.wait(lambda: sandbox.lines() == ["ITEMS 1"])
    sandbox.close()


def _make(command):
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        sandbox.command = command
        _leave_under_way(sandbox)
        with contextlib.closing(sqlite3.connect(sandbox.path / ".runner/runner.db")) as store:
            store.executescript(
                "UPDATE nodes SET host = 'example'; PRAGMA wal_checkpoint(TRUNCATE)"
            )
            (revision,) = store.execute("SELECT * FROM alembic_version").fetchone()
        stored = (sandbox.path / ".runner/runner.db").read_bytes()
        (FOLDER / f"{revision}-under-way.db.gz").write_bytes(gzip.compress(stored))

    binaries = find_binaries()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Postgres(binaries)) as server:
        sandbox = Sandbox(Path(folder), url := server.new_database())
        sandbox.command = command
        _leave_under_way(sandbox)
        server.execute("UPDATE nodes SET host = 'example'", url.rpartition("/")[2])
        dump = subprocess.check_output([binaries / "pg_dump", "--inserts", "--no-owner", url])
        sql = re.sub(rb"(?m)^\\.*", b"", dump)  # lines for psql alone
        (FOLDER / f"{revision}-under-way.sql.gz").write_bytes(gzip.compress(sql))


if __name__ == "__main__":
    _make(sys.argv[1] if sys.argv[1:] else RUNNER)
