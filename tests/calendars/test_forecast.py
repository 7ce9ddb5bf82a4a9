import json
import re
import shutil
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

from runner.admin.forecast import blocked_days
from runner.cli.project import read_project
from runner.plan.load import LoadOptions
from runner.plan.timetables import next_firing
from support.calendars import ics, scheduled

HERE = Path(__file__).parent


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


PROBES = read_lines(HERE / "cases/expected.jsonl")
VECTORS = read_lines(HERE.parent / "schedule/cron-vectors.jsonl")


def by_chain(rows):
    found = defaultdict(list)
    for row in rows:
        found[row["chain"]].append(row)
    return found


def days_run(rows):
    return [row["at"][:10] for row in rows if row["runs"]]


def test_every_calendar_probe_holds_for_enable_and_disable(sandbox):
    shutil.copytree(HERE / "cases", sandbox.path / "calendars")
    probes = [probe for probe in PROBES if "at" in probe]
    sandbox.write(
        *(
            scheduled(f"{use}{n}", p["at"], timezone=p["tz"], calendars={use: p["file"][:-4]})
            for n, p in enumerate(probes)
            for use in ("enable", "disable")
        )
    )
    runs = {row["chain"]: row["runs"] for row in sandbox.json("forecast", "--from", "1990-01-01")}
    for n, probe in enumerate(probes):
        assert (runs[f"enable{n}"], not runs[f"disable{n}"]) == (probe["inside"],) * 2, probe
    assert not (sandbox.path / ".runner").exists()


def test_broken_and_unknown_calendars_are_named_with_their_lines(sandbox):
    shutil.copytree(HERE / "cases", sandbox.path / "calendars")
    broken = [probe["file"] for probe in PROBES if probe.get("error")]
    names = [*(file[:-4] for file in broken), "weekend"]
    sandbox.write(scheduled("A", "@daily", calendars={"disable": names}))
    errors = sandbox.run("forecast", code=2).stderr
    for file in broken:
        assert re.search(rf"{file}(:\d+)?: error", errors), errors
    line = int(re.search(r"impossible-date.ics:(\d+)", errors)[1])
    assert "21260231" in sandbox.lines("calendars/refuse-impossible-date.ics")[line - 1]
    assert re.search(r"plan.json:\d+: .*'weekend': did you mean 'weekends'", errors)


def test_every_cron_vector_holds(sandbox):
    vectors = [vector for vector in VECTORS if "next" in vector]
    chains = []
    for n, vector in enumerate(vectors):
        start = datetime.fromisoformat(vector["after"]) + timedelta(milliseconds=1)
        keys = {"start_date": start.isoformat()} if vector["next"] else {}
        keys |= {"cron_dialect": vector["dialect"]} if "dialect" in vector else {}
        chains.append(scheduled(f"V{n}", vector["expr"], trigger=keys, timezone=vector["tz"]))
    sandbox.write(*chains)
    found = by_chain(sandbox.json("forecast", "--from", "2000-01-01", "--limit", "100"))
    for n, vector in enumerate(vectors):
        assert [row["at"] for row in found[f"V{n}"]][: len(vector["next"])] == vector["next"], (
            vector
        )

    refused = [vector["expr"] for vector in VECTORS if vector.get("error")]
    sandbox.write(*(scheduled(f"BAD{n}", expr) for n, expr in enumerate(refused)))
    errors = sandbox.run("forecast", code=2).stderr
    assert [expr for n, expr in enumerate(refused) if f"[BAD{n}]" not in errors] == []


def test_blocked_runs_move_and_say_why(sandbox, bundled):
    sandbox.write_file("calendars/holidays.ics", ics("SUMMARY:Christmas|DTSTART:20271224"))
    rule = {"enable": "laboral_days", "disable": "holidays"}
    sandbox.write(
        scheduled("BACK", "0 9 25 * *", trigger={"on_blocked": "previous"}, calendars=rule),
        scheduled("ON", "0 9 25 * *", trigger={"on_blocked": "next"}, calendars=rule),
        scheduled("DAILY", "0 9 * * *", trigger={"on_blocked": "next"}, calendars=rule),
        scheduled("SKIP", "0 9 24 * *", trigger={"calendars": {"disallow": ["holidays"]}}),
        calendarsPath="/calendars/",
        timezone="Europe/Madrid",
    )
    span = "--from", "2027-12-22", "--to", "2027-12-29"
    found = by_chain(sandbox.json("forecast", *span))
    assert [(row["at"], row["runs"], row["reason"]) for row in found["BACK"]] == [
        ("2027-12-23T09:00:00+01:00", True, "moved from 2027-12-25: outside calendar laboral_days"),
        ("2027-12-25T09:00:00+01:00", False, "outside calendar laboral_days: moved to 2027-12-23"),
    ]
    assert days_run(found["ON"]) == ["2027-12-27"]
    assert days_run(found["DAILY"]) == ["2027-12-22", "2027-12-23", "2027-12-27", "2027-12-28"]
    assert [row["reason"] for row in found["SKIP"]] == ["blocked by calendar holidays (Christmas)"]

    table = sandbox.run("forecast", "BACK", *span).stdout
    assert re.search(r"BACK +Europe/Madrid +at 09:00 on day 25", table)
    assert re.search(r"Sat 2027-12-25 09:00:00 \+01:00 +BACK +moved", table)
    assert "did you mean 'BACK'" in sandbox.run("forecast", "BAKC", code=2).stderr
    assert "not an ISO date" in sandbox.run("forecast", "--to", "soon", code=2).stderr


def test_filters_pick_events_and_stale_calendars_are_reported(sandbox):
    feed = ics(
        "SUMMARY:New Year|CATEGORIES:Bank,Public|DTSTART:20200101",
        "SUMMARY:Make-up WORKING day|CATEGORIES:Public|DTSTART:20200102",
        "SUMMARY:Lanterns|DESCRIPTION:An observance\\, no day off|DTSTART:20200103",
    )
    sandbox.write_file("feeds/all.ics", feed)
    filters = {
        "all": {},
        "public": {"include": {"category": "public"}, "exclude": {"summary": ["working"]}},
        "off": {"exclude": {"description": "observance, no"}},
        "nothing": {"include": {"summary": "Easter"}},
    }
    sandbox.write(
        *(scheduled(name, "@daily", calendars={"enable": name}) for name in filters),
        calendars={name: {"path": "feeds/all.ics", **keys} for name, keys in filters.items()},
    )
    done = sandbox.run("forecast", "--from", "2020-01-01", "--to", "2020-01-05", "--json")
    found = {name: days_run(rows) for name, rows in by_chain(json.loads(done.stdout)).items()}
    assert found == {
        "all": ["2020-01-01", "2020-01-02", "2020-01-03"],
        "public": ["2020-01-01"],
        "off": ["2020-01-01", "2020-01-02"],
        "nothing": [],
    }
    assert "all has run out: it has no event after 2020-01-03" in done.stderr
    assert "nothing has no events" in done.stderr


def test_next_firing_and_blocked_days(sandbox, bundled, monkeypatch):
    lunch = "SUMMARY:Lunch|DTSTART:20300107T120000|DTEND:20300107T130000"
    sandbox.write_file("calendars/lunch.ics", ics(lunch))
    sandbox.write(
        scheduled("DENSE", "* * * * * *", calendars={"disable": ["weekends", "lunch"]}),
        scheduled("NEVER", "0 9 * * sat", calendars={"enable": "laboral_days"}),
        timezone="UTC",
    )
    monkeypatch.chdir(sandbox.path)
    project = read_project(LoadOptions())
    saturday, day = datetime.fromisoformat("2030-01-05T00:00Z").timestamp(), 86400
    assert next_firing(project, "DENSE", saturday) == saturday + 2 * day
    assert next_firing(project, "NEVER", saturday) is None
    days = blocked_days(project, "DENSE", saturday - day, saturday + 4 * day)
    assert [tuple(vars(one).values()) for one in days] == [
        ("2030-01-05", "blocked by calendar weekends (Weekend)", True),
        ("2030-01-06", "blocked by calendar weekends (Weekend)", True),
        ("2030-01-07", "blocked by calendar lunch (Lunch)", False),
    ]
