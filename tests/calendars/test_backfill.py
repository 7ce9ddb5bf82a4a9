from support import chain
from support.calendars import ics, scheduled

DATES = (
    "echo @GV(SCHEDULED_AT) @RUNDATE() @RUNDATE(YYYY-MM, months, -1) "
    "@BUSINESSDAY(-1) @BUSINESSDAY(2, ddd) >> out.txt"
)


def counts(result):
    return {name: count for name, count in result.items() if count and name != "chain"}


def test_a_backfill_runs_each_instant_once_with_its_own_dates(sandbox, bundled):
    sandbox.write_file("calendars/holidays.ics", ics("DTSTART:20240329", "DTSTART:20240401"))
    rule = {"disable": ["weekends", "holidays"]}
    bounds = {"end_date": "2025-01-01"}
    sandbox.write(
        scheduled("LOAD", "0 2 * * *", DATES, trigger=bounds, calendars=rule, overlap="skip"),
        timezone="Europe/Madrid",
    )
    done = sandbox.run("backfill", "LOAD", "--from", "2024-03-27", "--to", "2024-03-29")
    assert "2 queued" in done.stdout
    assert "no daemon" in done.stderr
    sandbox.start()
    sandbox.wait_for_runs(2)
    span = "backfill", "LOAD", "--from", "2024-03-27", "--to", "2024-04-03"
    assert counts(sandbox.json(*span)) == {"queued": 1, "already_ran": 2, "blocked": 4}
    sandbox.wait_for_runs(3)
    assert sandbox.lines() == [
        "2024-03-27T02:00:00+01:00 2024-03-27 2024-02 2024-03-26 Tue",
        "2024-03-28T02:00:00+01:00 2024-03-28 2024-02 2024-03-27 Wed",
        "2024-04-02T02:00:00+02:00 2024-04-02 2024-03 2024-03-28 Thu",
    ]
    assert counts(sandbox.json(*span, "--again")) == {"queued": 3, "blocked": 4}
    sandbox.wait_for_runs(6)
    assert sandbox.lines()[3:] == sandbox.lines()[:3]


def test_a_backfill_runs_what_was_missed_or_skipped(sandbox, clock):
    sandbox.write_file("calendars/off.ics", ics("DTSTART:20300101T030000|DURATION:PT1H"))
    trigger = {"catch_up": "all", "catch_up_window": "2h"}
    sandbox.write(scheduled("A", "@hourly", trigger=trigger, calendars={"disable": "off"}))
    clock.set("2030-01-01T00:10Z")
    sandbox.start().stop()
    clock.set("2030-01-01T04:10Z")
    sandbox.start()
    sandbox.wait_for_runs(3)
    sandbox.write_file("calendars/off.ics", ics("DTSTART:29990101"))
    result = sandbox.json("backfill", "A", "--from", "2030-01-01T01:00", "--to", "2031-01-01")
    assert counts(result) == {"queued": 3, "already_ran": 1}


def test_what_may_have_been_pruned_is_not_repeated(on_any_store):
    sandbox = on_any_store
    sandbox.write(scheduled("A", "@daily", trigger={"end_date": "2025-01-01"}))
    span = "backfill", "A", "--from", "2024-01-01", "--to", "2024-01-31"
    sandbox.run(*span)
    daemon = sandbox.start()
    sandbox.wait_for_runs(30)
    daemon.stop()
    sandbox.run("prune", "--older-than", "0s")
    assert counts(sandbox.json(*span)) == {"already_ran": 20, "beyond_history": 10}
    assert counts(sandbox.json(*span, "--beyond-history")) == {"already_ran": 20, "queued": 10}


def test_a_backfill_says_why_it_cannot_go_on(sandbox):
    sandbox.write(scheduled("A", "@hourly", max_queued_runs=250), chain("BY_HAND", "true"))
    span = "--from", "2024-01-01", "--to", "2025-01-01"
    result = sandbox.json("backfill", "A", *span, code=1)
    assert counts(result) == {"queued": 250, "stopped_at": "2024-01-11T10:00:00+00:00"}
    assert "has no schedule" in sandbox.run("backfill", "BY_HAND", *span, code=2).stderr
    backwards = "--from", "2025-01-01", "--to", "2024-01-01"
    assert "ends before it starts" in sandbox.run("backfill", "A", *backwards, code=2).stderr


def test_business_days_in_a_one_shot_run(sandbox, clock, bundled):
    steps = "echo @BUSINESSDAY(-1) @BUSINESSDAY(0) @BUSINESSDAY(1) >> @GV(CHAIN_ID).txt"
    hours = "DTSTART:20200106T090000|DURATION:PT8H|RRULE:FREQ=WEEKLY;BYDAY=TU,TH"
    sandbox.write_file("calendars/office.ics", ics(hours))
    sandbox.write(chain("PLAIN", steps), chain("OFFICE", steps, calendars={"enable": "office"}))
    clock.set("2030-01-06T22:00Z")
    sandbox.force("PLAIN,OFFICE")
    assert sandbox.lines("PLAIN.txt") == ["2030-01-04 2030-01-04 2030-01-07"]
    assert sandbox.lines("OFFICE.txt") == ["2030-01-03 2030-01-03 2030-01-08"]
