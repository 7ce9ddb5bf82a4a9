"""Daemons, with a wall clock that the test sets."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from support import chain
from support.calendars import WallClock, ics, scheduled

EACH_SECOND = "* * * * * *"
RECORD = "echo @GV(SCHEDULED_AT) >> @GV(CHAIN_ID).txt"


def hours(rows):
    return [datetime.fromtimestamp(row["scheduled_at"], UTC).hour for row in rows]


def with_status(sandbox, chain_id, status):
    return [row for row in sandbox.runs(chain_id) if row["status"] == status]


def hourly(id, **trigger):
    on_missed = [{"id": "console", "message": "@GV(CHAIN_ID) lost @GV(MISSED_COUNT)"}]
    return scheduled(id, "@hourly", RECORD, trigger=trigger, notifications={"on_missed": on_missed})


def test_downtime_follows_catch_up(sandbox, clock):
    chains = [
        hourly("DEFAULT"),
        hourly("LAST", catch_up="last"),
        hourly("ALL", catch_up="all"),
        hourly("WINDOW", catch_up="all", catch_up_window="2h"),
        hourly("NONE", catch_up="none"),
        hourly("PAUSED", catch_up="all"),
        hourly("UNPAUSED", catch_up="all"),
    ]
    sandbox.write(*chains, scheduled("CHANGED", "0 20 * * *", trigger={"catch_up": "all"}))
    clock.set("2030-01-01T00:10Z")
    sandbox.start().kill()
    sandbox.run("pause", "PAUSED")
    sandbox.run("pause", "UNPAUSED")
    clock.set("2030-01-01T04:10Z")
    sandbox.run("unpause", "UNPAUSED")
    sandbox.write(*chains, hourly("CHANGED", catch_up="all"), hourly("NEW", catch_up="all"))
    clock.set("2030-01-01T05:10Z")
    daemon = sandbox.start()
    sandbox.wait_for_runs(15)
    daemon.wait_for_log("DEFAULT lost 5")
    daemon.stop()
    sandbox.start().stop()

    def outcome(chain_id):
        skips = with_status(sandbox, chain_id, "skipped")
        words = [(re.search("missed|paused", row["reason"])[0], row["count"]) for row in skips]
        return hours(with_status(sandbox, chain_id, "success")), words

    assert outcome("DEFAULT") == outcome("NONE") == ([], [("missed", 5)])
    assert outcome("LAST") == ([5], [("missed", 4)])
    assert outcome("ALL") == ([1, 2, 3, 4, 5], [])
    assert outcome("WINDOW") == ([4, 5], [("missed", 3)])
    assert outcome("PAUSED") == ([], [("paused", 5)])
    assert outcome("UNPAUSED") == ([5], [("paused", 4)])
    assert outcome("CHANGED") == outcome("NEW") == ([], [])
    assert sandbox.lines("ALL.txt") == [f"2030-01-01T0{h}:00:00+00:00" for h in range(1, 6)]


def test_clock_jumps_both_ways(sandbox, clock):
    sandbox.write(scheduled("TICK", EACH_SECOND, RECORD, overlap="queue"), hourly("HOUR"))
    clock.set("2030-01-01T00:10Z")
    daemon = sandbox.start()
    sandbox.wait(lambda: len(sandbox.lines("TICK.txt")) >= 2)
    clock.set("2030-01-01T03:10Z")
    daemon.wait_for_log("HOUR lost 3")
    sandbox.wait(lambda: "T03:" in sandbox.read("TICK.txt"))
    assert max(row["count"] for row in sandbox.runs("TICK")) > 10_000

    clock.set(sandbox.lines("TICK.txt")[0])
    sandbox.wait(lambda: "T00:" in sandbox.lines("TICK.txt")[-1])
    daemon.stop()
    instants = sandbox.lines("TICK.txt")
    assert len(instants) == len(set(instants))
    assert sandbox.statuses("HOUR") == ["skipped"]


def test_each_instant_runs_once_when_a_second_daemon_outlives_the_first(on_any_store):
    sandbox = on_any_store
    sandbox.write(scheduled("TICK", EACH_SECOND, trigger={"catch_up": "all"}, overlap="queue"))
    first = sandbox.start()
    is_cluster = "RUNNER_STORE" in sandbox.env
    WallClock(sandbox).move(3600 if is_cluster else 0)  # there the database's clock decides
    sandbox.start(until="is ready" if is_cluster else "standing by")
    sandbox.wait(lambda: len(sandbox.runs()) >= 3)
    first.kill()
    count = len(sandbox.runs())
    sandbox.wait(lambda: len(sandbox.runs()) >= count + 2)
    rows = sandbox.runs()
    instants = [row["scheduled_at"] for row in rows]
    assert instants == [instants[0] + second for second in range(len(rows))]
    assert all(row["created_at"] >= row["scheduled_at"] and row["count"] == 1 for row in rows)


def test_refused_instants_are_offered_again(sandbox, clock):
    sandbox.write({**hourly("FULL", catch_up="all"), "max_queued_runs": 2})
    clock.set("2030-01-01T00:10Z")
    sandbox.start().stop()
    clock.set("2030-01-01T05:10Z")
    sandbox.start()
    sandbox.wait(lambda: len(with_status(sandbox, "FULL", "success")) == 5)
    assert hours(with_status(sandbox, "FULL", "success")) == [1, 2, 3, 4, 5]
    assert "backlog is full" in with_status(sandbox, "FULL", "skipped")[0]["reason"]


def test_schedules_outlast_a_store_that_refuses_writes(sandbox):
    sandbox.write(scheduled("TICK", EACH_SECOND, trigger={"catch_up": "all"}, overlap="queue"))
    daemon = sandbox.start()
    sandbox.wait_for_runs(1)
    with closing(sqlite3.connect(sandbox.path / ".runner/runner.db", timeout=60)) as database:
        database.execute(
            "CREATE TRIGGER no BEFORE INSERT ON runs BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
        daemon.wait_for_log("schedules wait for the store")
        count = len(sandbox.runs())
        database.execute("DROP TRIGGER no")
    instants = [row["scheduled_at"] for row in sandbox.wait_for_runs(count + 3)]
    assert instants == [instants[0] + second for second in range(len(instants))]


def test_calendars_gate_every_kind_of_trigger(sandbox, clock, bundled):
    def served(id, **keys):
        return [{"id": "server", "server": {"id": "web", "path": id}, **keys}]

    off = {"disable": "weekends"}
    watch = {"id": "filewatcher", "file_name": "*.csv", "condition": "add"}
    sandbox.write_served(
        scheduled("TICK", EACH_SECOND, calendars=off),
        chain("SKIP", "true", calendars=off),
        chain("WAIT", "true", calendars=off, triggers=served("WAIT", on_blocked="next")),
        chain("HELD", "true", calendars=off, triggers=served("HELD", on_blocked="next")),
        chain("FILE", "true", calendars=off, triggers=[watch]),
        chain("START", "true", calendars=off, triggers=[{"id": "immediate"}]),
    )
    clock.set("2030-01-06T12:00Z")
    daemon = sandbox.start()
    reason = "blocked by calendar weekends (Weekend)"
    assert sandbox.post("/SKIP")[:2] == (409, {"status": "skipped", "reason": reason})
    assert [sandbox.post(f"/{id}").body["status"] for id in ("WAIT", "HELD")] == ["queued"] * 2
    assert sandbox.wait_for_runs(1, "TICK")[0]["reason"].startswith(reason)
    assert sandbox.wait_for_runs(1, "START")[0]["status"] == "success"
    sandbox.write_file("sunday.csv", "1")
    sandbox.wait(lambda: sandbox.statuses("FILE") == ["queued"])
    sandbox.run("pause", "HELD")
    daemon.kill()

    clock.set("2030-01-06T23:59:57Z")
    sandbox.start()
    for chain_id in ("WAIT", "FILE"):
        (waited,) = sandbox.wait_for_runs(1, chain_id)
        assert waited["started_at"] >= datetime(2030, 1, 7, tzinfo=UTC).timestamp()
    sandbox.wait(lambda: "success" in sandbox.statuses("TICK"))
    assert sandbox.statuses("HELD") == ["queued"]
    sandbox.run("unpause", "HELD")
    assert sandbox.wait_for_runs(1, "HELD")[0]["status"] == "success"


def test_an_edited_calendar_applies_and_a_bad_edit_does_not(sandbox):
    freeze = ics("SUMMARY:Freeze|DTSTART:20000101|RRULE:FREQ=DAILY")
    sandbox.write_file("calendars/freeze.ics", freeze)
    waits = [{"id": "server", "server": {"id": "web", "path": "WAIT"}, "on_blocked": "next"}]
    off = {"disable": "freeze"}
    sandbox.write_served(
        scheduled("TICK", EACH_SECOND, calendars=off),
        chain("WAIT", "true", calendars=off, triggers=waits),
    )
    daemon = sandbox.start()
    sandbox.write_file("calendars/freeze.ics", freeze[:-20])
    daemon.wait_for_log("freeze.ics:")
    assert sandbox.post("/WAIT").body["status"] == "queued"
    assert set(sandbox.statuses("TICK")) <= {"skipped"}
    sandbox.write_file("calendars/freeze.ics", ics("DTSTART:29990101"))
    sandbox.wait(lambda: "success" in sandbox.statuses("TICK"))
    assert sandbox.wait_for_runs(1, "WAIT")[0]["status"] == "success"


def test_a_timed_trigger_that_crashes_takes_nothing_else_down(sandbox):
    plugin = """
from runner.sdk import Trigger, hookimpl

class Broken(Trigger):
    type = "broken"

    def occurrences(self, start, end):
        raise RuntimeError("no tide table")

@hookimpl
def runner_triggers():
    return [Broken]
"""
    sandbox.write_file("site/tides.py", plugin)
    sandbox.write_file("site/tides-1.dist-info/METADATA", "Name: tides\nVersion: 1\n")
    sandbox.write_file("site/tides-1.dist-info/entry_points.txt", "[runner]\ntides = tides\n")
    sandbox.write(chain("TIDE", "true", triggers=[{"id": "broken"}]), scheduled("A", EACH_SECOND))
    daemon = sandbox.start(env={"PYTHONPATH": "site", "PYTHONPROFILEIMPORTTIME": "1"})
    daemon.wait_for_log("no tide table")
    assert sandbox.wait_for_runs(1, "A")
    assert "icalendar" not in daemon.log
