"""The pure parts: recurrence, reading .ics, moving runs, and catching up."""

import math
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr
from hypothesis import given
from hypothesis import strategies as st

from runner.rules.catch_up import Policy, catch_up
from runner.timing.calendars import Calendar
from runner.timing.gate import Gate
from runner.timing.ics import read_events
from runner.timing.ics_lines import CalendarError
from runner.timing.recurrence import parse_rule
from runner.timing.slots import Timetable
from runner.timing.wall import DAY, reading_of
from runner_trigger_schedule import ScheduleTrigger
from support.calendars import ics

RULES = [
    "FREQ=YEARLY",
    "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH",
    "FREQ=YEARLY;BYDAY=20MO",
    "FREQ=YEARLY;BYWEEKNO=1,20,-1;BYDAY=MO,SU",
    "FREQ=YEARLY;BYYEARDAY=1,100,-1",
    "FREQ=YEARLY;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8",
    "FREQ=MONTHLY",
    "FREQ=MONTHLY;BYDAY=-1FR,2TU",
    "FREQ=MONTHLY;BYMONTHDAY=-1,15",
    "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1,2",
    "FREQ=WEEKLY",
    "FREQ=WEEKLY;BYDAY=TU,SU;WKST=SU",
    "FREQ=WEEKLY;BYDAY=TU,SU;BYMONTH=1,12",
    "FREQ=DAILY;BYHOUR=9,17;BYMINUTE=0,30",
    "FREQ=HOURLY;BYDAY=MO;BYMONTH=3",
]


def at(written):
    return datetime.fromisoformat(written).replace(tzinfo=UTC).timestamp()


def gate_for(*events, zone=UTC):
    return Gate((), (Calendar("off", read_events(ics(*events))),), zone)


def timetable(rule, gate=None, on_blocked="skip"):
    trigger = ScheduleTrigger({"schedule_interval": rule}, gate.zone if gate else UTC)
    return Timetable(rule, trigger.occurrences, gate, on_blocked)


@given(
    st.sampled_from(RULES),
    st.integers(1, 5),
    st.datetimes(datetime(2019, 1, 1), datetime(2025, 1, 1)),
    st.integers(0, 1000),
)
def test_any_window_of_a_rule_agrees_with_walking_it_from_the_start(rule, interval, first, skip):
    rule, first = f"{rule};INTERVAL={interval}", first.replace(microsecond=0)
    start, end = first + timedelta(skip), first + timedelta(skip + 400)
    walked = takewhile(lambda one: one < end, rrulestr(rule, dtstart=first))
    found = parse_rule(rule, reading_of(first), all_day=False).between(
        *map(reading_of, (start, end))
    )
    assert list(found) == [reading_of(one) for one in walked if one >= start and one > first]


@pytest.mark.parametrize(
    ("events", "days"),
    [
        (["DTSTART:20300101|RRULE:FREQ=DAILY;COUNT=3"], [1, 2, 3]),
        (["DTSTART:20300101|RRULE:FREQ=WEEKLY;BYDAY=FR;COUNT=2"], [1, 4]),
        (["DTSTART:20300101|RRULE:FREQ=MONTHLY;BYDAY=TU,1WE"], [1, 2, 8]),
        (["DTSTART:20000101|RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30;COUNT=5"], []),
        (["dtstart;value=date:20300102|rrule:freq=daily;interval=3;"], [2, 5, 8]),
        (["DTSTART:20300101|RRULE:FREQ=DAILY;COUNT=3|EXDATE:20300101T230000Z"], [1, 3]),
        (["DTSTART:20300101T110000Z|DURATION:PT2H|RDATE;VALUE=DATE:20300103"], [1, 3]),
        (["UID:a|DTSTART:20300101", "UID:a|SEQUENCE:1|DTSTART:20300102"], [2]),
        (["UID:a|DTSTART:20300101", "UID:a|DTSTART:20300102"], [1, 2]),
        (["DTSTART:20300108|DTEND:99991231"], [8, 9]),
        (["DTSTART;TZID=/example.org/1_1/Asia/Tokyo:20300101T203000|DURATION:PT1H"], [1]),
    ],
)
def test_days_covered(events, days):
    gate = gate_for(*events)
    assert [day for day in range(1, 10) if gate.obstacle(at(f"2030-01-0{day}T12:00"))] == days


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("SUMMARY:No start", "has no DTSTART"),
        ("DTSTART:21300102|DTEND:21300101", "ends before it starts"),
        ("DTSTART:21300101|DTSTART:21300102", "given twice"),
        ("DTSTART:01/02/2130", "no date or time"),
        ("DTSTART:21300101|DURATION:1 day", "bad DURATION"),
        ("DTSTART:21300101|RRULE:FREQ=DAILY;INTERVAL=0", "INTERVAL cannot be"),
        ("DTSTART:21300101|RRULE:FREQ=WEEKLY;BYDAYS=MO", "unknown"),
        ("DTSTART:21300101|RRULE:FREQ=MONTHLY;BYDAY=9MO", "BYDAY cannot be"),
        ("DTSTART:21300101T000000|RRULE:FREQ=SECONDLY", "FREQ must be"),
        ("DTSTART:21300101T000000|DURATION:P9999D|RRULE:FREQ=MINUTELY", "too often"),
        ("DTSTART:21300101T000000|RRULE:FREQ=MINUTELY;COUNT=999999999", "too often"),
        ("DTSTART:21300101|RECURRENCE-ID;RANGE=THISANDPRIOR:21300101", "RANGE"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(event, message):
    with pytest.raises(CalendarError, match=message) as raised:
        read_events(ics(event))
    assert raised.value.line > 1


def test_years_of_counted_series_are_not_too_much():
    firsts = (datetime(2020, 1, 1) + timedelta(days) for days in range(2000))
    gate = gate_for(*(f"DTSTART:{first:%Y%m%d}|RRULE:FREQ=WEEKLY;COUNT=30" for first in firsts))
    assert gate.opens_at(at("2025-06-01"), at("2030-01-01")) == at("2020-01-01") + 2203 * DAY


@given(
    st.sampled_from(["0 9 * * *", "30 2 * * 0,6", "0 */6 5,20 * *"]),
    st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
    st.sampled_from(["next", "previous"]),
    st.lists(st.tuples(st.integers(0, 60 * 24), st.integers(1, 200)), max_size=6),
    st.integers(0, 60 * DAY),
)
def test_moves_run_once_when_allowed_wherever_the_range_is_cut(rule, zone, move, closures, cut):
    origin = datetime(2030, 3, 1)
    events = [
        f"DTSTART:{origin + timedelta(hours=start):%Y%m%dT%H%M%S}|DURATION:PT{hours}H"
        for start, hours in closures
    ]
    gate = gate_for(*events, zone=ZoneInfo(zone))
    table, start = timetable(rule, gate, move), reading_of(origin)
    end = start + 60 * DAY
    slots = list(table.slots(start, end))
    instants = [slot.at for slot in slots]
    assert instants == sorted(set(instants))
    assert slots == [*table.slots(start, start + cut), *table.slots(start + cut, end)]
    assert all(slot.runs == gate.allows(slot.at) for slot in slots)
    assert set(table.occurrences(start, end)) <= set(instants)
    for slot in slots:
        if not slot.runs:
            assert (slot.moved_to > slot.at) == (move == "next")
            assert slot.moved_to in instants or not start <= slot.moved_to < end
    running = [slot.at for slot in slots if slot.runs and slot.at >= start + cut]
    assert table.next_run(start + cut, end) == next(iter(running), None)


@pytest.mark.parametrize(
    ("keys", "now", "hours_run"),
    [
        ({}, "05:00:59", [5]),
        ({}, "05:01:01", []),
        ({"catch_up": "last"}, "05:50", [5]),
        ({"catch_up_window": "30m"}, "05:20", [5]),
        ({"catch_up": "all"}, "05:50", [1, 2, 3, 4, 5]),
        ({"catch_up": "all", "catch_up_window": "2h"}, "05:50", [4, 5]),
        ({"catch_up": "none"}, "05:00:01", []),
    ],
)
def test_catching_up_after_downtime(keys, now, hours_run):
    midnight, now = at("2030-01-01"), at(f"2030-01-01T{now}")
    found = catch_up(timetable("@hourly"), Policy.of(keys), midnight, now, now, limit=100)
    hours = lambda slots: [(slot.at - midnight) / 3600 for slot in slots]  # noqa: E731
    assert hours(found.due) == hours_run
    assert hours(found.missed) == [hour for hour in range(1, 6) if hour not in hours_run]


def test_a_daemon_that_is_merely_late_still_runs():
    due, policy = at("2030-01-01T05:00"), Policy("none", 0)
    found = catch_up(timetable("@hourly"), policy, due - 1, due + 20, -math.inf, limit=100)
    assert ([slot.at for slot in found.due], found.is_caught_up) == ([due], False)


def test_years_of_missed_seconds_are_not_walked():
    weekend = gate_for("DTSTART:20300105|DTEND:20300107")
    now = at("2030-01-06T12:00")
    found = catch_up(timetable("* * * * * *", weekend), Policy("last", math.inf), 0, now, now, 50)
    assert [slot.at for slot in found.due] == [at("2030-01-04T23:59:59")]
    assert (len(found.missed), found.has_more, found.through) == (50, True, now)
