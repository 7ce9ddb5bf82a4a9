"""What runner says to someone who is new to it, and makes the usual slips."""

import re

import pytest

from support import chain, shell
from support.calendars import WallClock

SECRET = "correct-horse-battery-staple"


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"triggers": [{"id": "shedule"}]}, "did you mean 'schedule'?"),
        ({"triggers": [{"id": "schedule", "cron": "@daily"}]}, "did you mean 'schedule_interval'?"),
        ({"processes": [{"id": "P", "command": "true"}]}, "rename command to run"),
        ({"processes": [{"id": "P", "run": "touch db_@RUNDATE.gz"}]}, "write @RUNDATE()"),
    ],
)
def test_validate_says_how_to_mend_a_slip(sandbox, keys, advice):
    sandbox.write(chain("MAIN", "true") | keys)
    assert advice in sandbox.run("validate", "--strict", code=2).stderr


def test_validate_warns_of_a_secret_that_only_a_run_would_read(sandbox):
    sandbox.write(chain("MAIN", "PASS=@SECRET(DB_PASS) true"))
    assert "secret DB_PASS is missing" in sandbox.run("validate", "--strict", code=2).stderr
    sandbox.run("validate", "--strict", "--no-secrets")
    sandbox.run("validate", "--strict", env={"DB_PASS": SECRET})


def test_a_wrong_folder_and_a_wrong_verb_are_named(sandbox):
    assert "there is no plan.yaml" in sandbox.force(code=2).stderr
    assert "use `start CHAIN`" in sandbox.run("run", "MAIN", code=2).stderr


def test_a_failed_item_is_named_by_its_value_masked_and_cut_short(sandbox):
    sandbox.env["DB_PASS"] = SECRET
    row = f'{{"token": "abcd1234", "url": "{"x" * 25}%s{"y" * 99}"}}'  # the cut falls in the secret
    items = shell("LIST", f"printf '[{row}]' @SECRET(DB_PASS)")
    sandbox.write(chain("MAIN", items, shell("EACH", "false", for_each="@RESULT(LIST)")))
    sandbox.force(code=1)
    reason = sandbox.runs("MAIN")[0]["reason"]
    assert re.search(r'item 0 \({"token":"\*{3}","url":"x{25}\*{3}y{10}…, run \w+\) failed', reason)


def test_a_resume_waits_for_a_daemon_which_then_says_that_it_resumed(sandbox):
    sandbox.write(chain("MAIN", "test -e mended"))
    printed = sandbox.force(code=1).stdout
    run = sandbox.runs("MAIN")[0]["id"]
    assert f"MAIN {run} started by hand\n" in printed
    sandbox.write_file("mended", "")
    sandbox.run("resume", run)
    assert [one["what"] for one in sandbox.json("show", run)["waiting"]] == ["waits for a daemon"]
    daemon = sandbox.start()
    daemon.wait_for_log(f"MAIN {run} success")
    assert f"MAIN {run} resumed\n" in daemon.log
    assert f"{run} started" not in daemon.log


def test_a_heartbeat_can_have_only_a_time_of_day(sandbox):
    clock = WallClock(sandbox)
    clock.set("2030-01-01T06:00Z")
    told = {event: [{"id": "console"}] for event in ("on_overdue", "on_recover")}
    beat = {"id": "beat", "alerts": {"finish_by": "07:00"}, "notifications": told}
    sandbox.write_served(beat, timezone="UTC")
    daemon = sandbox.start()
    clock.move(3660)
    daemon.wait_for_log("Chain beat is overdue")
    assert sandbox.post("/beat").status == 200
    daemon.wait_for_log("Chain beat has recovered")
