"""The wait executor's `file` and `deadline`."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from support import chain, process


def waiting(name, **keys):
    share = [{"key": name, "name": "found", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    first = process("WAIT", "wait", {"settle": "100ms", **keys}, output_share=share)
    command = f"echo {name} @GV({name}_found) $(cat @GV({name}_found)) >> out.txt"
    return chain(name, first, process("USE", "shell", {"command": command}, depends_process="WAIT"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of open files")
def test_it_goes_on_once_the_file_is_complete(sandbox, drop):
    soon = (datetime.now(UTC) + timedelta(hours=2)).strftime("%H:%M")
    sandbox.write(
        waiting("THERE", file="in/there.csv", deadline=0),
        waiting("LATE", file="in/late-*.csv", deadline=soon),
        chain("CLOCK", process("P", "wait", {"time": "800ms"})),
    )
    drop.write("in/there.csv", "ready")
    with (drop.path / "in/late-1.csv").open("w", buffering=1) as file:
        file.write("first\n")
        command = sandbox.start("-f", "THERE,LATE,CLOCK", "--end", until=None)
        sandbox.wait(sandbox.lines)
        sandbox.wait_for_runs(1, "CLOCK")
        file.write("last\n")
    assert command.wait() == 0
    assert sandbox.lines() == ["THERE in/there.csv ready", "LATE in/late-1.csv first last"]


def test_it_fails_at_the_deadline_and_says_why(sandbox, drop):
    sandbox.write(
        waiting("DURATION", file="none.csv", deadline="100ms"),
        waiting("INSTANT", file="gone.csv", deadline="2020-01-31T06:00"),
        waiting("ESCAPE", file="@PATHJOIN(in,@GV(up))"),
        waiting("STAR", file="in/@GV(star)", time=0),
    )
    drop.write("in/a.csv")
    values = json.dumps({"up": "../plan.json", "star": "*"})
    done = sandbox.force("DURATION,INSTANT,ESCAPE,STAR", "--custom_values", values, code=1)
    said = done.stdout + done.stderr
    assert "none.csv is not there at the deadline" in said
    assert "gone.csv is not there at the deadline, 2020-01-31T06:00:00+00:00" in said
    assert "out of the folder 'in'" in said
    assert "in/* is not there" in said
    assert sandbox.lines() == []


def test_a_restart_does_not_move_the_deadline(sandbox):
    trigger = {"id": "immediate"}
    sandbox.write({**waiting("MAIN", file="none.csv", deadline="2s"), "triggers": [trigger]})
    daemon = sandbox.start()
    query = "SELECT started_at FROM attempts WHERE status = 'running'"
    (attempt,) = sandbox.wait(lambda: sandbox.query(query))
    daemon.kill()
    deadline = datetime.fromtimestamp(attempt["started_at"] + 2, UTC).isoformat(timespec="seconds")
    sandbox.start(until=f"is not there at the deadline, {deadline}")


def test_a_bad_deadline_is_reported_at_load(sandbox):
    sandbox.write(waiting("A", file="x", deadline="25:00"), waiting("B", deadline="1h"))
    done = sandbox.force("A", code=2)
    assert "'25:00' is not a deadline" in done.stdout + done.stderr
    assert "it needs a `file`" in done.stdout + done.stderr
