import math
from itertools import islice

import pytest

from runner.sdk import ParameterError, iso, parse_instant, parse_zone
from runner_trigger_schedule import ScheduleTrigger
from support import chain

MADRID = parse_zone("Europe/Madrid")


def schedule(rule, **keys):
    return ScheduleTrigger({"schedule_interval": rule, **keys}, MADRID)


def times(rule, **keys):
    """The first three from 2030 on, to the minute, on the trigger's clock."""
    trigger = schedule(rule, **keys)
    found = trigger.occurrences(parse_instant("2030-01-01", MADRID), math.inf)
    return [iso(instant, trigger.zone)[:16] for instant in islice(found, 3)]


@pytest.mark.parametrize(
    ("rule", "keys", "expected"),
    [
        ("2030-05-01T09:00", {}, ["2030-05-01T09:00"]),
        ("2030-05-01 07:00:00.000Z", {}, ["2030-05-01T09:00"]),
        ("2020-05-01T09:00", {}, []),
        ("0 0 0 1 1 ? 2020", {}, []),
        ("0 0 0 1 1 ? 2029-2030", {}, ["2030-01-01T00:00"]),
        ("0 9 * * *", {"end_date": "2030-01-02"}, ["2030-01-01T09:00", "2030-01-02T09:00"]),
        ("0 9 * * *", {"end_date": "2030-01-01T09:00"}, ["2030-01-01T09:00"]),
        ("0 9 * * *", {"end_date": "2017-04-01T00:00:00.00Z"}, []),
        (
            "0 9 * * *",
            {"start_date": "2030-02-01T08:00:00.00Z", "end_date": "2030-02-02T08:59"},
            ["2030-02-01T09:00"],
        ),
        ("0 23 * * *", {"offset": "90m", "end_date": "2030-01-01"}, ["2030-01-01T00:30"]),
        (
            "0 9 */2 * 1",
            {"cron_dialect": "debian"},
            ["2030-01-07T09:00", "2030-01-21T09:00", "2030-02-11T09:00"],
        ),
        (
            " 0\t9  * january saturday-sun ",
            {"start_date": ""},
            ["2030-01-05T09:00", "2030-01-06T09:00", "2030-01-12T09:00"],
        ),
    ],
)
def test_instants(rule, keys, expected):
    assert times(rule, **keys) == expected


def test_a_rule_brings_its_own_zone():
    trigger = schedule({"rule": "0 9 * * *", "tz": "asia/tokyo"}, end_date="2030-01-01")
    found = trigger.occurrences(parse_instant("2030-01-01T00:00Z", MADRID), math.inf)
    assert [iso(instant, trigger.zone) for instant in found] == ["2030-01-01T09:00:00+09:00"]


def test_the_ends_of_time():
    trigger = schedule("@yearly")
    assert next(trigger.occurrences(-math.inf, math.inf)) < 0
    assert list(trigger.occurrences(1e15, math.inf)) == []
    assert list(trigger.occurrences(math.inf, math.inf)) == []


@pytest.mark.parametrize(
    ("rule", "keys", "key", "words"),
    [
        ("0 24 * * *", {}, "schedule_interval", "'24' is not a valid hour: use 0-23"),
        ("0 22-2 * * *", {}, "schedule_interval", "write 22-23,0-2"),
        ("R * * * *", {}, "schedule_interval", "not a valid minute"),
        ("1,,2 * * * *", {}, "schedule_interval", "in the minute field"),
        ("* * * *", {}, "schedule_interval", "not 4"),
        ("", {}, "schedule_interval", "not 0"),
        ("@dayly", {}, "schedule_interval", "@daily"),
        ("@reboot", {}, "schedule_interval", "immediate"),
        ("1," * 5000 + "1 * * * *", {}, "schedule_interval", "over 2000 characters"),
        ("0 0 0 29 2 ? 2030", {}, "schedule_interval", "can never fire"),
        ("0 0 0 L-30 2 ?", {}, "schedule_interval", "can never fire"),
        ("*/20 2 * 3 0L", {}, "schedule_interval", "clocks in Europe/Madrid skip"),
        ("0 0 12 * * *", {"cron_dialect": "quartz"}, "schedule_interval", "exactly one"),
        ("0 12 * * ?", {"cron_dialect": "quartz"}, "schedule_interval", "has 5 fields"),
        ("2030-02-30T09:00", {}, "schedule_interval", "not an ISO date"),
        ({"rule": "61 * * * *"}, {}, "rule", "not a valid minute"),
        ({"rule": "@daily", "tz": "Mars/Olympus"}, {}, "tz", "unknown time zone"),
        ("@daily", {"start_date": "01/02/2030"}, "start_date", "not an ISO date"),
        ("@daily", {"end_date": "soon"}, "end_date", "not an ISO date"),
        ("@daily", {"start_date": "2031-01-01", "end_date": "2030-01-01"}, "end_date", "before"),
        ("@yearly", {"start_date": "2030-02-01", "end_date": "2030-12-31"}, "end_date", "never"),
        ("2030-01-01T09:00", {"start_date": "2030-02-01"}, "start_date", "never"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_name_their_key_and_cause(rule, keys, key, words):
    with pytest.raises(ParameterError, match=words) as caught:
        schedule(rule, **keys)
    assert caught.value.keys[-1] == key


@pytest.mark.parametrize(
    ("rule", "keys", "words"),
    [
        ("30 2 * * *", {}, "at 02:30 every day"),
        ("@hourly", {}, "every hour"),
        ("*/90 * * * *", {}, "every hour"),
        ("*/7 * * * *", {}, "at minutes 0, 7, ..., 56 of every hour"),
        ("0 */5 * * *", {}, "at 00:00, 05:00, 10:00, 15:00 and 20:00 every day"),
        ("30 9-17 * * 1-5", {}, "every hour from 09:30 to 17:30 on Monday to Friday"),
        ("*/15 9-17 * * *", {}, "every 15 minutes from 09:00 to 17:59"),
        ("*/10 0 * * * *", {}, "every 10 seconds of minute 0 of every hour"),
        ("*/5 * * * * *", {}, "every 5 seconds"),
        ("*/5 * * * * *", {"cron_dialect": "cronexpr"}, "every 5 minutes"),
        ("0 0/1 * 1/1 * ? *", {}, "every minute"),
        ("0 0 12 ? * 2", {}, "at 12:00 on Monday"),
        ("0 0 12 ? * 2", {"cron_dialect": "standard"}, "at 12:00 on Tuesday"),
        ("0 0 13 * 5", {}, "at 00:00 on day 13 of the month and also on Friday"),
        ("0 0 1-31 * 5", {}, "at 00:00 every day"),
        (
            "0 0 */10 * 5",
            {"cron_dialect": "debian"},
            "at 00:00 on days 1, 11, 21 and 31 of the month when it falls on Friday",
        ),
        (
            "5 0 9 ? 1,7 6#3 2030",
            {},
            "at 09:00:05 on the third Friday of the month, only in January and July, only in 2030",
        ),
        ("0 18 LW * *", {}, "at 18:00 on the last weekday of the month"),
        ("2030-05-01T09:00", {}, "once, at 2030-05-01T09:00:00+02:00"),
        (
            "* * * * *",
            {"offset": 1500, "end_date": "2030-01-01"},
            "every minute, delayed by 1.5s, until 2030-01-01",
        ),
    ],
)
def test_in_words(rule, keys, words):
    assert schedule(rule, **keys).describe() == words


def test_bad_cron_is_reported_with_its_line(sandbox):
    trigger = {"id": "nightly", "schedule_interval": "0 0 30 2 *"}
    config = {"triggers": [{"id": "nightly", "schedule_interval": "@daily"}]}
    sandbox.write(chain("MAIN", "true", triggers=[trigger]), config=config)
    report = sandbox.force(code=2).stderr
    line = next(n for n, text in enumerate(sandbox.lines("plan.json"), 1) if "30 2" in text)
    assert f"plan.json:{line}" in report
    assert "can never fire" in report
