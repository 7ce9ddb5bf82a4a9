"""`finish_by`, `expect_every`, `on_at_risk`, and lateness for each trigger."""

import contextlib
import re
import sqlite3
import time
from datetime import UTC, datetime

import pytest
import sqlalchemy

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.node.triggers.followed import FollowedChains
from runner.plan.deadlines import Agenda, Due, deadline_after
from runner.plan.load import Loader, LoadOptions
from runner.plan.model import AlertPolicy
from runner.rules.alerts import Done, Late, Streak, after_run, is_met, with_success
from runner.store.queries import lateness
from runner.timing.instants import iso
from support import chain, shell

EVENTS = {
    event: [{"id": "console", "message": "@GV(CHAIN_ID) @GV(ALERT_STATE): @GV(ERROR)"}]
    for event in ("on_overdue", "on_recover", "on_at_risk")
}
CONFIG = {"defaults": {"chain": {"notifications": EVENTS, "alerts": {"after_failures": 9}}}}
NEW_YEAR = """BEGIN:VCALENDAR
BEGIN:VEVENT
DTSTART;VALUE=DATE:20300101
END:VEVENT
END:VCALENDAR
"""
HOLD = "while [ -e hold ]; do sleep 0.05; done"


def schedule(cron):
    return {"id": "schedule", "schedule_interval": cron}


def daily_at(instant):
    return schedule(datetime.fromtimestamp(instant, UTC).strftime("%S %M %H * * *"))


def finish_by(instant):
    return {"finish_by": datetime.fromtimestamp(instant, UTC).strftime("%H:%M:%S")}


def told(daemon):
    return dict(re.findall(r"info: (\w+ \w+): (.*)", daemon.log)), daemon.log.count(" info: ")


@pytest.fixture
def due(sandbox, monkeypatch):
    """Gives the instants that a chain's deadline on a day is for."""
    seven = {"alerts": {"finish_by": "07:00"}}
    off = {"calendars": {"disable": "holidays"}}
    sandbox.write_file("calendars/holidays.ics", NEW_YEAR)
    sandbox.write(
        chain("early", "true", triggers=[schedule("0 3 * * *")], **seven, **off),
        chain("evening", "true", triggers=[schedule("0 22 * * *")], **seven, **off),
        chain("two", "true", triggers=[schedule("0 * * * *"), schedule("30 1 2 * *")], **seven),
        chain("follower", "true", depends_chains=["evening"], **seven),
        chain(
            "join", "true", triggers=[{"id": "all_of", "chains": ["early", "follower"]}], **seven
        ),
        chain(
            "monthly",
            "true",
            triggers=[{"id": "all_of", "chains": "evening", "per": "month"}],
            **seven,
        ),
        chain("unscheduled", "true", **seven, **off),
        timezone="Europe/Madrid",
        calendarsPath="calendars",
    )
    monkeypatch.chdir(sandbox.path)
    project = Loader(LoadOptions(), discover(), Secrets()).project()
    agenda = Agenda(project, FollowedChains(lambda: project, None))

    def due(chain_id, day):
        one = project.chains[chain_id]
        deadline = deadline_after(
            one, datetime.fromisoformat(day).replace(tzinfo=one.zone).timestamp()
        )
        assert iso(deadline, one.zone).startswith(f"{day}T07:00:00")
        return [iso(found.at, one.zone)[:16] for found in agenda.due_by(one, deadline)]

    return due


def test_which_runs_a_deadline_is_for(due):
    assert due("early", "2030-01-02") == ["2030-01-02T03:00"]
    assert due("early", "2030-03-31") == ["2030-03-31T03:00"]  # a day of 23 hours
    assert due("evening", "2030-01-01") == due("follower", "2030-01-01") == ["2029-12-31T22:00"]
    assert due("two", "2030-01-02") == ["2030-01-02T06:00", "2030-01-02T01:30"]
    assert due("join", "2030-01-03") == ["2030-01-02T00:00"]
    assert (due("monthly", "2030-02-01"), due("monthly", "2030-02-02")) == (
        ["2030-01-01T00:00"],
        [],
    )
    assert due("unscheduled", "2030-01-02") == ["2030-01-01T07:00"]
    assert due("early", "2030-01-01") == due("unscheduled", "2030-01-01") == []
    for name in ("evening", "follower", "join"):
        assert due(name, "2030-01-02") == []


def test_a_deadline_is_told_of_once_whether_or_not_the_run_has_started(on_any_store):
    project, start = on_any_store, time.time() + 8
    watched = {"triggers": [daily_at(start)], "alerts": finish_by(start + 5)}
    served = [daily_at(start), {"id": "server", "server": {"id": "web", "path": "hidden"}}]
    project.write_file("hold", "")
    project.write_served(
        chain("timely", "true", **watched),
        chain("slow", HOLD, **watched),
        chain("waiting", "true", **watched | {"triggers": []}, depends_chains=["slow"]),
        chain("hidden", "test @GV(TRIGGER_ID) != schedule", **watched | {"triggers": served}),
        chain("paused", "true", **watched),
        config=CONFIG,
    )
    project.run("pause", "paused")
    first = project.start()
    project.wait_for_runs(1, "hidden")
    project.post("/hidden")
    project.wait(lambda: told(first)[1] >= 3)
    project.wait(lambda: not project.query("SELECT 1 FROM notifications"))
    first.kill()
    messages = told(first)[0]
    assert sorted(messages) == ["hidden overdue", "slow overdue", "waiting overdue"]
    assert "for the trigger schedule has not succeeded by" in messages["hidden overdue"]

    second = project.start()
    project.post("/hidden")
    project.wait_for_runs(3, "hidden")
    assert "hidden recovered" not in told(second)[0]
    (project.path / "hold").unlink()
    project.run("start", "hidden")
    project.wait(lambda: sum("recovered" in one for one in told(second)[0]) == 3)
    assert told(second)[1] == 3


def test_one_triggers_success_does_not_hide_that_another_is_overdue(sandbox):
    triggers = [schedule("* * * * * *"), {"id": "server", "server": {"id": "web", "path": "a"}}]
    command = "test @GV(TRIGGER_ID) = schedule -o -e mended"
    one = chain("a", command, triggers=triggers, alerts={"overdue": "3s"}, overlap="queue")
    sandbox.write_served(one, config=CONFIG)
    daemon = sandbox.start()
    sandbox.post("/a")
    daemon.wait_for_log("a overdue: no success for the trigger server")
    sandbox.wait_for_runs(len(sandbox.runs()) + 2)
    assert "recovered" not in daemon.log
    sandbox.write_file("mended", "")
    sandbox.post("/a")
    daemon.wait_for_log("a recovered")


def test_a_heartbeat_notices_silence_and_its_end(sandbox):
    sandbox.write_served({"id": "beat", "alerts": {"expect_every": "2s"}}, config=CONFIG)
    daemon = sandbox.start()
    daemon.wait_for_log("beat overdue: no success in the")
    assert sandbox.post("/beat").status == 200
    daemon.wait_for_log("beat recovered")
    daemon.wait_for_log("beat overdue: no success in the", 2)
    assert (sandbox.statuses(), told(daemon)[1]) == (["success"], 3)


def test_a_risk_is_told_of_once_ahead_of_time_with_its_cause(sandbox):
    def write(start):
        watched = {"alerts": finish_by(start + 3600)}
        sandbox.write_served(
            chain("UP", shell("LOAD", "test ! -e broken"), triggers=[daily_at(start)]),
            chain("DOWN", "true", depends_chains=["UP"], **watched),
            chain("LONG", shell("SUM", HOLD), triggers=[daily_at(start)], **watched),
            chain("FINE", HOLD, triggers=[daily_at(start)], **watched),
            chain("NEW", "false", triggers=[daily_at(start)], **watched),
            config=CONFIG,
        )

    write(time.time() - 7200)
    for _ in range(5):
        sandbox.force("UP,LONG,FINE", "-fd")
    with contextlib.closing(sqlite3.connect(sandbox.path / ".runner/runner.db")) as store, store:
        long_ago = "scheduled_at = scheduled_at - 1e5, created_at = created_at - 1e5"
        store.execute(f"UPDATE runs SET {long_ago}")
        store.execute("UPDATE runs SET started_at = started_at - 7200 WHERE chain = 'LONG'")
    for name in ("hold", "broken"):
        sandbox.write_file(name, "")
    write(time.time() + 6)
    first = sandbox.start()
    first.wait_for_log("LONG at_risk")
    sandbox.wait_for_runs(6, "UP")
    first.kill()
    second = sandbox.start()
    second.wait_for_log("DOWN at_risk")
    assert re.search(r"by about 1h.*LONG usually takes 2h", told(first)[0]["LONG at_risk"])
    assert re.search(r": run \w+ of UP failed$", told(second)[0]["DOWN at_risk"])
    assert (told(first)[1], told(second)[1]) == (1, 1)


def test_a_chain_that_was_overdue_in_an_older_store_recovers():
    streak = Streak.of({"failures": 0, "alerted_at": None, "overdue_at": 5, "watched_since": 1})
    streak = with_success(streak, ["schedule"], Done(6, 6, 7, 1))
    assert after_run(streak, AlertPolicy(overdue=1), True, 7)[1] == "on_recover"


def succeeded(*dates_and_ends):
    streak = Streak()
    for seq, (date, end) in enumerate(dates_and_ends):
        streak = with_success(streak, ["files"], Done(date, end - 1, end, seq))
    return streak


@pytest.mark.parametrize("rule", ["overdue", "expect_every"])
def test_a_success_for_an_earlier_date_is_still_a_success(rule):
    late = Late(rule, Due("files", 500, 500, 500), 510)
    assert not is_met(late, succeeded((200, 400)))
    assert is_met(late, succeeded((200, 400), (100, 505)))


def test_a_date_that_was_done_ahead_of_time_meets_only_its_own_deadline():
    def met(streak):
        dues = (Due("files", at, at, at) for at in (100, 200, 900))
        return [is_met(Late("finish_by", due, due.at + 50), streak) for due in dues]

    assert met(succeeded((900, 50))) == [False, False, True]
    assert met(succeeded((900, 50), (200, 210), (100, 220))) == [True, True, True]
    assert met(succeeded((900, 50), (100, 220))) == [True, False, True]


def test_resumed_and_partial_runs_are_told_from_whole_ones(sandbox):
    sandbox.write_served(chain("a", shell("ONE", "true"), shell("TWO", "test -e mended")))
    sandbox.start()
    sandbox.run("start", "a")
    sandbox.wait_for_runs(1)
    sandbox.write_file("mended", "")
    sandbox.run("resume", sandbox.runs()[0]["id"])
    sandbox.wait(lambda: sandbox.statuses() == ["success"])
    for count, flags in ((2, ["--process", "ONE"]), (3, [])):
        sandbox.run("start", "a", *flags)
        sandbox.wait_for_runs(count)
    engine = sqlalchemy.create_engine(f"sqlite:///{sandbox.path}/.runner/runner.db")
    with engine.connect() as connection:
        found = lateness.recent_runs(connection, "a")
    engine.dispose()
    assert [(run.seq, run.was_resumed) for run in found] == [(3, False), (1, True)]
