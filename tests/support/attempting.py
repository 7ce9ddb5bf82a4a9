"""Trying many parameter sets of one executor in a single start of runner."""

import json
from types import SimpleNamespace

from support.building import chain, process

_SEPARATOR = "\x1e"


def attempt_all(sandbox, executor, cases, outside=None, read=(), config=None, env=None):
    """Run `cases`, parameters by name, one after another. `outside` are the run's custom values.

    Each result has `status`, `error`, `code`, `summary`, `data` and the `PROCESS_EXEC_*` values
    that `read` names. A case's `process` key holds the process's own keys.
    """
    names, processes = ["DATA_OUTPUT", *read], []
    write = [_SEPARATOR.join(f"@GV(PROCESS_EXEC_{name})" for name in names) + _SEPARATOR]
    for name, case in cases.items():
        parameters = dict(case)
        keys = {
            "chain_action_on_fail": "continue",
            "output": [{"file_name": f"values/{name}", "write": write}],
            **parameters.pop("process", {}),
        }
        if processes:
            last = processes[-1]["id"]
            keys["depends_process"] = {"$or": [{"$end": last}, {"$fail": last}]}
        processes.append(process(name, executor, parameters, **keys))
    # With a default, a value is not known at load to come from outside, so its process runs.
    defaults = dict.fromkeys(outside or (), "")
    sandbox.write(chain("MAIN", *processes, custom_values=defaults), config=config)
    done = sandbox.force("MAIN", "--custom_values", json.dumps(outside or {}), env=env)
    assert "warning" not in done.stdout + done.stderr

    results = {}
    for row in sandbox.query("SELECT * FROM attempts ORDER BY run, number"):
        texts = sandbox.read(f"values/{row['process']}").split(_SEPARATOR)
        values = dict(zip(["data", *map(str.lower, read)], texts, strict=False))
        results[row["process"]] = SimpleNamespace(**row, **values, console=done.stdout)
    return SimpleNamespace(**results)
