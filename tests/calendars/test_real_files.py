"""Calendars as exporters write them. A file loads unless it leaves a coming day in doubt."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from runner.timing.calendars import Calendar
from runner.timing.gate import Gate
from runner.timing.ics import read_events
from runner.timing.ics_lines import CalendarError
from support.calendars import ics, scheduled

MONDAYS = "UID:a|DTSTART;VALUE=DATE:20300107|DTEND;VALUE=DATE:20300108|RRULE:FREQ=WEEKLY"
LAST_MONTH = f"{datetime.now(UTC) - timedelta(30):%Y%m%d}"


def is_blocked(raw, written, zone=UTC):
    gate = Gate((), (Calendar("off", read_events(raw)),), zone)
    return bool(gate.obstacle(datetime.fromisoformat(written).replace(tzinfo=zone).timestamp()))


def days_of_january(raw, time="12:00", zone=UTC):
    return [day for day in range(1, 32) if is_blocked(raw, f"2030-01-{day:02}T{time}", zone)]


@pytest.mark.parametrize(
    ("end", "days"),
    [
        ("DTEND:20300107T050001Z", [7]),
        ("DTEND:20300106T230001Z", [7]),
        ("DTEND:20300108T050000Z", [7]),
        ("DTEND:20300108T235959", [7, 8]),
        ("DTEND;TZID=Asia/Tokyo:20300108T090000", [7, 8]),
        ("DURATION:PT1S", [7]),
    ],
)
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Pacific/Auckland"])
def test_an_event_that_starts_as_a_date_covers_whole_days(end, days, zone):
    raw = ics(f"DTSTART;VALUE=DATE:20300107|{end}")
    assert days_of_january(raw, "00:00", ZoneInfo(zone)) == days
    assert days_of_january(raw, "23:59", ZoneInfo(zone)) == days


def moved(old, new, more=""):
    return f"UID:a|RECURRENCE-ID{more}:203001{old}|DTSTART:203001{new}|SEQUENCE:1"


FUTURE = ";RANGE=THISANDFUTURE"


@pytest.mark.parametrize(
    ("events", "days"),
    [
        ([f"{MONDAYS}|EXDATE:20300114|SEQUENCE:2", moved(14, 15)], [7, 21, 28]),
        ([f"{MONDAYS}|EXDATE:20300114|SEQUENCE:1", moved(14, 15)], [7, 15, 21, 28]),
        ([f"{MONDAYS}|SEQUENCE:2", moved(14, 15)], [7, 15, 21, 28]),
        ([MONDAYS, moved(14, 15, FUTURE)], [7, 15, 22, 29]),
        ([moved(21, 19, FUTURE), MONDAYS, moved(14, 15, FUTURE)], [7, 15, 19, 26]),
        ([f"{MONDAYS}|EXDATE:20300121", moved(14, 15, FUTURE), moved(28, 31)], [7, 15, 31]),
        ([MONDAYS, moved(14, 15, FUTURE) + "|DURATION:P2D"], [7, 15, 16, 22, 23, 29, 30]),
        ([MONDAYS, moved(21, 21, FUTURE) + "|STATUS:CANCELLED"], [7, 14]),
        (
            [
                "UID:a|DTSTART;TZID=Europe/Berlin:20300107T090000|DURATION:PT1H|RRULE:FREQ=WEEKLY",
                f"UID:a|RECURRENCE-ID{FUTURE}:20300121T080000Z|DURATION:PT1H"
                "|DTSTART;TZID=Europe/Berlin:20300121T123000",
            ],
            [21, 28],
        ),
    ],
)
def test_changes_to_a_series(events, days):
    assert days_of_january(ics(*events)) == days


@pytest.mark.parametrize(
    ("label", "offset_in_july"),
    [
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna", 2),
        ("(GMT+01.00) Sarajevo/Warsaw/Zagreb", 2),
        ("(UTC) Dublin, Edinburgh, Lisbon, London", 1),
        ("(GMT) Greenwich Mean Time : Dublin, Edinburgh, Lisbon, London", 1),
        ("(UTC-05:00) Eastern Time (US & Canada)", -4),
        ("(UTC-07:00) Arizona", -7),
        ("(UTC+05:30) Chennai, Kolkata, Mumbai, New Delhi", 5.5),
        ("(UTC+10:00) Canberra, Melbourne, Sydney", 10),
        ("(UTC) Coordinated Universal Time", 0),
        ("Pacific Time (US & Canada)", -7),
        ("Pacific Daylight Time", -7),
        ("w. europe standard time 1", 2),
        ("Central Standard Time (Mexico)", -6),
        ("US-Eastern", -4),
        ("America/New York", -4),
        ("/mozilla.org/20070129_1/America/Argentina/Buenos_Aires", -3),
        ("tzone://Microsoft/Utc", 0),
        ("GMT+0100", 1),
        ("UTC-11", -11),
        ("CEST", 2),
    ],
)
def test_zone_spellings(label, offset_in_july):
    raw = ics(f'DTSTART;TZID="{label}":20300701T120000|DURATION:PT1M')
    assert is_blocked(raw, str(datetime(2030, 7, 1, 12) - timedelta(hours=offset_in_july)))


@pytest.mark.parametrize(
    "raw",
    [
        ics("DTSTART:20300107") + b"X-COMMENT:served from cache\r\n<!-- 3 ms -->",
        b"Notice: undefined index\n" + ics("DTSTART:20300107"),
        ics("DTSTART:20300107|DESCRIPTION:día").decode().encode("latin-1"),
        ics("DESCRIPTION:one|and two, unescaped|DTSTART:20300107"),
        ics("DTSTART;VALUE=DATE:20300107T000000Z"),
        ics("DTSTART:2030-01-07 13:00:00.000+02:00|DTEND:20300107T240000"),
        ics("DTSTART:20300107T090000|DTEND;VALUE=DATE:20300107"),
        ics("DTSTART:20300107|RRULE:RRULE:FREQ=YEARLY;UNTIL=;FREQ=YEARLY;"),
        ics("DTSTART;TZID=Romance Standard Time:20300107T123000|DURATION:PT1H").replace(
            b"BEGIN:VEVENT",
            b"BEGIN:VTIMEZONE\nTZID:Romance Standard Time\nEND:VTIMEZONE\nBEGIN:VEVENT",
        ),
    ],
    ids=lambda raw: raw.decode("latin-1")[31:70],
)
def test_slips_that_leave_no_doubt(raw):
    assert days_of_january(raw) == [7]


@pytest.mark.parametrize(
    "event",
    [
        f"DTSTART:{LAST_MONTH}T100000Z|DTEND:{LAST_MONTH}T093000Z",
        "DTSTART:20150231",
        "DTSTART;TZID=Head Office:20150602T100000|DURATION:PT1H|RRULE:FREQ=DAILY;COUNT=3",
        "DTSTART:20150602|RRULE:FREQ=WEEKLEY;UNTIL=20160101",
        "DTSTART:20150602|RRULE:FREQ=YEARLY|EXDATE:20160631",
    ],
)
def test_a_mistake_in_the_past_is_passed_over(event):
    slips, raw = [], ics(event, MONDAYS)
    read_events(raw, slips)
    assert (len(slips), days_of_january(raw)) == (1, [7, 14, 21, 28])


@pytest.mark.parametrize(
    "raw",
    [
        ics("DTSTART:20150602|RRULE:FREQ=WEEKLEY"),
        ics("DTSTART;TZID=Head Office:20150602T100000|DURATION:PT1H|RRULE:FREQ=DAILY"),
        ics("DTSTART:20150231|DTEND:21300101"),
        ics("DTSTART:20150231|DURATION:P99999D"),
        ics("DTSTART:20150231|RDATE:21300101"),
        ics('DTSTART;TZID="(UTC+01:00) Head Office":21300101T100000'),
        ics('DTSTART;TZID="(UTC+03:00) Berlin":21300101T100000'),
        ics("DTSTART:21300101|SUMMARY:x|DTEND=21300105"),
        ics(MONDAYS) + b"BEGIN:VEVENT\nDTSTART:21300101\nEND:VEVENT",
        ics(MONDAYS) + b"BEG",
        ics(MONDAYS)[:-8],
    ],
    ids=lambda raw: raw.decode()[31:80],
)
def test_a_doubt_about_a_coming_day_refuses_the_file(raw):
    with pytest.raises(CalendarError):
        read_events(raw)


def test_what_was_passed_over_or_cannot_be_filtered_is_reported(sandbox):
    raw = ics("DTSTART:20150602|DTEND:20150601", f"{MONDAYS}|SUMMARY:día")
    sandbox.write_file("calendars/off.ics", raw.decode().encode("latin-1"))
    sandbox.write(scheduled("A", "@daily", calendars={"disable": "off"}))
    warning = "off.ics:4: warning: bad DTEND: the event ends before it starts; 1 past event"
    assert warning in sandbox.run("validate").stderr
    filtered = {"off": {"include": {"summary": "día"}}}
    sandbox.write(scheduled("A", "@daily", calendars={"disable": "off"}), calendars=filtered)
    assert "filter it by words with no accents" in sandbox.run("validate", code=2).stderr
