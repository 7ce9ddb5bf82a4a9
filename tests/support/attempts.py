"""Running many processes with one start of `runner`, and reading what became of each."""

import json
from typing import NamedTuple

from support.building import chain, process


class Ended(NamedTuple):
    status: str
    code: int | None
    error: str | None
    stdout: str
    stderr: str


def attempts_of(sandbox):
    """The last attempt of each process, by its id."""
    logs = sandbox.query("SELECT * FROM logs ORDER BY seq")

    def logged(attempt, stream):
        key = attempt["run"], attempt["number"], stream
        own = (row["data"] for row in logs if (row["run"], row["attempt"], row["stream"]) == key)
        return b"".join(own).decode(errors="replace")

    return {
        row["process"]: Ended(
            row["status"], row["code"], row["error"], logged(row, "stdout"), logged(row, "stderr")
        )
        for row in sandbox.query("SELECT * FROM attempts ORDER BY run, number")
    }


def run_each(sandbox, executor, cases, *, values=None, keys=None, config=None, env=None):
    """`cases` maps process ids to parameters, and `keys` to more keys of those processes.

    `values` come from outside.
    """
    processes = [
        process(
            id, executor, parameters, chain_action_on_fail="continue", **(keys or {}).get(id, {})
        )
        for id, parameters in cases.items()
    ]
    sandbox.write(chain("MAIN", *processes), config=config)
    sandbox.force("MAIN", "--custom_values", json.dumps(values or {}), code=None, env=env)
    return attempts_of(sandbox)
