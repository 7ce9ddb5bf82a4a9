"""Pauses of several chains and with an end, and starts for a date or for later."""

import base64
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from runner.admin.actors import local_actor
from runner.plan.business_dates import time_to_come
from support import chain, free_port
from support.api_client import ApiClient

MADRID = ZoneInfo("Europe/Madrid")
EACH_SECOND = [{"id": "schedule", "schedule_interval": "* * * * * *", "catch_up": "all"}]


def paused(project):
    rows = project.query("SELECT id, paused_until FROM chains WHERE paused_at IS NOT NULL")
    return {row["id"]: row["paused_until"] for row in rows}


def instant(written):
    return datetime.fromisoformat(written).timestamp()


def test_the_pause_of_all_and_a_chain_s_own_are_separate(on_any_store):
    project = on_any_store
    api = ApiClient(project).serve(*(chain(name, "true") for name in "ABC"))
    assert "unknown chain 'X'" in project.run("pause", "A", "X", code=2).stderr
    assert paused(project) == {}
    assert api.post("pause", {"chains": ["A"], "until": "2100-01-01"})["changed"] == ["A"]
    project.run("pause", "--all", "--until", "2101-01-01")
    api.post("chains/B/pause")
    later = instant("2101-01-01T00:00Z")
    assert paused(project) == {"A": later, "B": None, "C": later}

    assert project.run("unpause", "--all").stdout.splitlines() == [
        "1 chain(s) are no longer paused",
        *(f"{name} stays paused, as it was paused by name" for name in "AB"),
    ]
    assert paused(project) == {"A": instant("2100-01-01T00:00Z"), "B": None}
    api.post("pause", {"all": True})
    assert api.post("unpause", {"chains": ["B", "A"]})["changed"] == ["A", "B"]
    assert paused(project) == {"C": None}
    for body in ({}, {"all": True, "chains": ["A"]}, {"all": True, "until": "2001-01-01"}):
        api.post("pause", body, status=400)
    trail = project.query("SELECT action, note FROM audit WHERE chain = 'C' ORDER BY seq DESC")
    assert [(one["action"], one["note"]) for one in trail] == [
        ("pause", "all"),
        ("unpause", "all"),
        ("pause", "all, until 2101-01-01T00:00:00+00:00"),
    ]


def test_the_pause_of_all_covers_new_chains_and_dropping_spares_a_run_for_later(on_any_store):
    project = on_any_store
    project.write_served(chain("old", "true"), chain("freed", "true"))
    daemon = project.start()
    project.run("pause", "--all")
    project.run("start", "freed", "--at", "2100-01-01")
    assert "dropped 0" in project.run("unpause", "freed", "--drop").stdout
    project.write_served(chain("renamed", "true"), chain("freed", "true"))
    daemon.wait_for_log("reloaded")
    assert [project.post(path).status for path in ("/renamed", "/freed")] == [409, 200]
    project.run("unpause", "--all")
    project.write_served(chain("renamed", "true"), chain("newer", "true"))
    daemon.wait_for_log("reloaded", 2)
    assert [project.post(path).status for path in ("/renamed", "/newer")] == [200, 200]


def test_a_pause_ends_at_its_time_also_while_no_daemon_runs(on_any_store):
    project = on_any_store
    held = [{"id": "server", "server": {"id": "web"}, "on_blocked": "next"}]
    project.write_served(
        chain("TICK", "true", triggers=EACH_SECOND, overlap="queue"),
        chain("HELD", "true", triggers=held),
    )
    daemon = project.start()
    project.run("pause", "TICK", "HELD")
    assert project.post("/").body["status"] == "queued"
    project.run("pause", "HELD", "--until", "1s")
    project.wait_for_runs(1, "HELD")
    daemon.stop()

    project.run("pause", "TICK", "--until", "1s")
    (end,) = paused(project).values()
    project.wait(lambda: time.time() > end + 1)
    project.start()
    after = lambda: [run for run in project.runs("TICK") if run["scheduled_at"] >= end]  # noqa: E731
    project.wait(lambda: after() and after()[0]["ended_at"])
    assert (after()[0]["status"], after()[0]["scheduled_at"]) == ("success", int(end) + 1)
    assert paused(project) == {}


def test_a_run_is_for_a_date_or_for_later_and_names_who_started_it(on_any_store):
    project, port = on_any_store, free_port()
    say = "echo @GV(CHAIN_ID) @GV(SCHEDULED_AT) [@GV(STARTED_BY)] >> out.txt"
    yearly = [{"id": "schedule", "schedule_interval": "30 2,14 31 1 *"}]
    api = ApiClient(project)
    api.write(
        chain("LOAD", say, triggers=yearly, timezone="Europe/Madrid"),
        chain("NEXT", say, depends_chains=["LOAD"]),
        chain("ONCE", "true", overlap="skip", max_queued_runs=0),
        chain(
            "HOOK",
            say.replace("@GV(SCHEDULED_AT)", ""),
            triggers=[{"id": "server", "server": {"id": "web"}}],
        ),
        servers=[
            {
                "id": "web",
                "port": port,
                "host": "127.0.0.1",
                "users": [{"user": "ann", "password": "sesame"}],
            }
        ],
    )
    daemon, me = project.start(), local_actor().name
    project.run("start", "LOAD", "--for", "2020-01-31", "--wait")
    project.wait_for_runs(2)
    project.run("start", "NEXT", "--for", "2020-02-01", "--wait")
    login = {"authorization": "Basic " + base64.b64encode(b"ann:sesame").decode()}
    project.post("/", {"STARTED_BY": "bob"}, login, port)
    project.wait_for_runs(4)
    assert project.lines() == [
        f"LOAD 2020-01-31T02:30:00+01:00 [{me}]",
        f"NEXT 2020-01-31T01:30:00+00:00 [{me}]",
        f"NEXT 2020-02-01T00:00:00+00:00 [{me}]",
        "HOOK [ann]",
    ]

    # Runs for later are in nobody's way.
    far = api.post("chains/ONCE/start", {"at": "2100-01-01", "for": "yesterday"})
    assert (far["status"], api.run("ONCE")["status"]) == ("queued", "success")
    soon = api.ended(api.post("chains/ONCE/start", {"at": "300ms"})["id"])
    (row,) = project.query("SELECT * FROM runs WHERE id = :id", id=soon["id"])
    assert row["started_at"] >= row["not_before"] == row["scheduled_at"]
    api.post("chains/ONCE/start", {"for": "31/01/2030"}, status=400)

    # One waits for the next daemon, and for a pause that came after it.
    daemon.stop()
    run_id = project.json("start", "ONCE", "--at", "10ms")["id"]
    project.run("pause", "--all")
    project.start()
    project.wait(lambda: project.runs("ONCE")[-1]["held"] == "pause")
    api.post("unpause", {"all": True})
    assert api.ended(run_id)["status"] == "success"
    assert api.post(f"runs/{far['id']}/kill")["status"] == "killed"


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("23:30", "2030-03-30T23:30+01:00"),
        ("9:00", "2030-03-31T09:00+02:00"),
        ("22:00", "2030-03-31T22:00+02:00"),
        ("12h", "2030-03-31T11:00+02:00"),
        ("Tomorrow", "2030-03-31T00:00+01:00"),
        ("2030-04-01 08:00", "2030-04-01T08:00+02:00"),
        ("2030-04-01T08:00Z", "2030-04-01T10:00+02:00"),
        *(
            (bad, None)
            for bad in ("25:00", "30", "today", "2030-03-30", "soon", "0s", "", "9999-12-31")
        ),
    ],
)
def test_a_time_to_come_on_the_evening_before_the_clocks_change(written, wanted):
    now = instant("2030-03-30T22:00+01:00")
    if wanted:
        assert time_to_come(written, MADRID, now) == instant(wanted)
    else:
        with pytest.raises(ValueError, match=r"\w"):
            time_to_come(written, MADRID, now)
