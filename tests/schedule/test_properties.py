"""Any expression, around odd clock changes, against a clock that is read minute by minute."""

import calendar
import math
from datetime import UTC, date, datetime, timedelta
from itertools import islice, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.sdk import ParameterError, parse_instant, parse_zone
from runner_trigger_schedule import ScheduleTrigger

DAY = 86400
MINUTE = timedelta(minutes=1)
CHANGES = [
    ("Europe/Madrid", "2025-03-30"),
    ("Europe/Madrid", "2025-10-26"),
    ("Australia/Lord_Howe", "2025-04-06"),  # half an hour
    ("Australia/Lord_Howe", "2025-10-05"),
    ("America/Santiago", "2025-04-06"),  # at midnight
    ("America/Santiago", "2025-09-07"),
    ("America/Havana", "2025-11-02"),  # midnight comes twice
    ("America/St_Johns", "2010-11-07"),  # back into the day before
    ("Antarctica/Troll", "2025-03-30"),  # two hours
    ("Antarctica/Troll", "2025-10-26"),
    ("Pacific/Chatham", "2025-09-28"),  # at 02:45
    ("Pacific/Apia", "2011-12-30"),  # a whole day is skipped
    ("Pacific/Kwajalein", "1969-09-30"),  # 23 hours repeat
    ("Europe/Dublin", "2025-10-26"),  # its winter is the exception
    ("Africa/Casablanca", "2025-02-23"),
    ("Asia/Kathmandu", "1986-01-01"),  # a quarter of an hour, at New Year
    ("UTC", "2024-02-29"),
]


@st.composite
def fields(draw, low, high):
    """A field's text, and the values that it means."""
    step = draw(st.integers(1, high))
    if (kind := draw(st.integers(0, 3))) < 2:
        return (f"*/{step}", set(range(low, high + 1, step))) if kind else ("*", None)
    value = st.integers(low, high)
    spans = [sorted(two) for two in draw(st.lists(st.tuples(value, value), min_size=1, max_size=3))]
    step = step if kind == 2 else 1
    text = ",".join(f"{a}-{b}/{step}" for a, b in spans)
    return text, {n for a, b in spans for n in range(a, b + 1, step)}


def takes(field, value):
    return field[1] is None or value in field[1]


def is_due(wall, minute, hour, day, weekday):
    weekday_fits = takes(weekday, wall.isoweekday()) or takes(weekday, wall.isoweekday() % 7)
    fits = takes(day, wall.day), weekday_fits
    day_fits = all(fits) if "*" in (day[0], weekday[0]) else any(fits)
    return takes(minute, wall.minute) and takes(hour, wall.hour) and day_fits


def by_the_minute(zone, start, end, minute, hour, day, weekday):
    is_fixed = not minute[0].startswith("*") and not hour[0].startswith("*")
    latest = datetime.fromtimestamp(start - 60, zone).replace(tzinfo=None)
    for instant in range(start, end, 60):
        wall = datetime.fromtimestamp(instant, zone).replace(tzinfo=None)
        owed = [latest + MINUTE * (n + 1) for n in range((wall - latest) // MINUTE)]
        latest = max(latest, wall)
        if any(is_due(one, minute, hour, day, weekday) for one in (owed if is_fixed else [wall])):
            yield instant


def around(change):
    middle = int(parse_instant(change[1], UTC))
    return parse_zone(change[0]), middle - DAY, middle + 2 * DAY


@settings(max_examples=300)
@given(st.sampled_from(CHANGES), fields(0, 59), fields(0, 23), fields(1, 31), fields(0, 7))
def test_agrees_with_watching_the_clock(change, minute, hour, day, weekday):
    zone, start, end = around(change)
    text = f"{minute[0]} {hour[0]} {day[0]} * {weekday[0]}"
    found = ScheduleTrigger({"schedule_interval": text}, zone).occurrences(start, end)
    assert list(found) == list(by_the_minute(zone, start, end, minute, hour, day, weekday))


@settings(max_examples=150)
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(["0", "59", "10,40"]),
    fields(0, 59),
    fields(0, 23),
    st.sampled_from([0, 1, 100, 12_345.678, 7_200_000]),
    st.floats(0, 3 * DAY),
)
def test_instants_increase_wherever_the_search_starts(change, second, minute, hour, offset, cut):
    zone, start, end = around(change)
    text = f"{second} {minute[0]} {hour[0]} * * *"
    trigger = ScheduleTrigger({"schedule_interval": text, "offset": offset}, zone)
    whole = list(trigger.occurrences(start, end))
    assert whole
    assert all(earlier < later for earlier, later in pairwise(whole))
    halves = [*trigger.occurrences(start, start + cut), *trigger.occurrences(start + cut, end)]
    assert halves == whole
    for earlier, later in pairwise(whole):
        assert next(trigger.occurrences(math.nextafter(earlier, math.inf), math.inf)) == later
        assert next(trigger.occurrences(later, math.inf)) == later


def test_a_daily_job_runs_once_a_day_for_forty_years():
    for name in ("Europe/Madrid", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca"):
        zone = parse_zone(name)
        for text in ("30 2 * * *", "0 0 * * *", "45 1 * * *", "30 23 * * *"):
            trigger = ScheduleTrigger({"schedule_interval": text}, zone)
            found = trigger.occurrences(parse_instant("2010-01-01", zone), math.inf)
            days = [datetime.fromtimestamp(at, zone).toordinal() for at in islice(found, 14_600)]
            assert days == list(range(date(2010, 1, 1).toordinal(), days[-1] + 1))


def days_of(text, year):
    start, end = parse_instant(f"{year}-01-01", UTC), parse_instant(f"{year + 1}-01-01", UTC)
    found = ScheduleTrigger({"schedule_interval": text}, UTC).occurrences(start, end)
    return [datetime.fromtimestamp(instant, UTC).date() for instant in found]


def months_of(year):
    lengths = {month: calendar.monthrange(year, month)[1] for month in range(1, 13)}
    return [[date(year, m, day + 1) for day in range(length)] for m, length in lengths.items()]


@given(st.integers(1970, 2199), st.integers(1, 31), st.booleans())
def test_nearest_weekdays(year, number, from_end):
    expected = []
    for month in (one for one in months_of(year) if number <= len(one)):
        target = month[-number if from_end else number - 1]
        expected.append(min((abs(day - target), day) for day in month if day.weekday() < 5)[1])
    assert days_of(f"0 0 0 {f'L-{number - 1}' if from_end else number}W * ?", year) == expected


@given(st.integers(1970, 2199), st.integers(0, 6), st.integers(0, 5))
def test_nth_and_last_weekdays_in_both_numberings(year, weekday, nth):
    months = [[day for day in one if day.isoweekday() % 7 == weekday] for one in months_of(year)]
    expected = [days[nth - 1] for days in months if nth <= len(days)]
    mark = f"#{nth}" if nth else "L"
    assert days_of(f"0 0 * * {weekday}{mark}", year) == expected
    assert days_of(f"0 0 0 ? * {weekday + 1}{mark}", year) == expected


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(["*", "?", "1"])
        | st.text("0123456789*?/-,LW#FRI²", min_size=1, max_size=5),
        min_size=5,
        max_size=7,
    ),
    st.sampled_from([None, "standard", "quartz", "cronexpr", "debian"]),
)
def test_what_loads_can_fire_and_be_described(texts, dialect):
    parameters = {"schedule_interval": " ".join(texts), "cron_dialect": dialect}
    try:
        trigger = ScheduleTrigger(parameters, UTC)
    except ParameterError:
        return
    assert next(trigger.occurrences(0, math.inf), None) is not None
    assert trigger.describe()
