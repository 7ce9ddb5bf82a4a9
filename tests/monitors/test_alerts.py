import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from runner.plan.model import AlertPolicy
from runner.rules.alerts import Streak, after_run
from support import chain

EVENTS = {
    e: [{"id": "console", "message": "@GV(CHAIN_ID) @GV(ALERT_STATE) @GV(ALERT_FAILURES)"}]
    for e in ("on_alert", "on_recover", "on_overdue")
}
EVERY_SECOND = [{"id": "schedule", "schedule_interval": "* * * * * *"}]
ALWAYS = """BEGIN:VCALENDAR
BEGIN:VEVENT
DTSTART:20000101T000000Z
DTEND:22000101T000000Z
END:VEVENT
END:VCALENDAR
"""


def told(daemon):
    return re.findall(r"info: (.*)", daemon.log)


def test_one_alert_after_enough_failures_and_one_recovery(on_any_store):
    project = on_any_store
    project.write_served(
        chain("a", "exit @GV(code)"),
        config={"defaults": {"chain": {"alerts": {"after_failures": 2}, "notifications": EVENTS}}},
    )
    daemon = project.start()
    for code in (1, 0, 1, 1, 1, 0, 0):
        project.post("/a", {"code": code})
    project.wait_for_runs(7)
    daemon.stop()
    assert told(daemon) == ["a failing 2", "a recovered 3"]


def test_a_job_that_never_gets_its_turn_is_overdue_but_a_paused_or_blocked_one_is_not(on_any_store):
    project = on_any_store
    project.write_file("calendars/always.ics", ALWAYS)
    watched = {"triggers": EVERY_SECOND, "alerts": {"overdue": "1s"}, "notifications": EVENTS}
    project.write(
        chain(
            "hog",
            "until [ -e go ]; do sleep 0.01; done",
            queue="q",
            triggers=[{"id": "immediate"}],
            priority=1,
        ),
        chain(
            "stuck",
            "true",
            queue="q",
            **watched | {"triggers": [EVERY_SECOND[0] | {"offset": "900ms"}]},
        ),
        chain("paused", "false", **watched),
        chain("blocked", "false", calendars={"disable": "always"}, **watched),
        calendarsPath="calendars",
    )
    project.run("pause", "paused")
    daemon = project.start()
    daemon.wait_for_log("stuck overdue")
    skips = len(project.runs("paused"))
    project.wait_for_runs(skips + 2, "paused")
    project.write_file("go", "")
    daemon.wait_for_log("stuck recovered")
    assert told(daemon)[:2] == ["stuck overdue 0", "stuck recovered 0"]
    assert {line.split()[0] for line in told(daemon)} == {"stuck"}


def test_the_example(example, sandbox):
    daemon = example("alerts")
    daemon.wait_for_log("EXPORT is failing")
    sandbox.write_file("healthy", "")
    daemon.wait_for_log("EXPORT has recovered")


@given(st.lists(st.booleans(), max_size=40), st.integers(1, 3), st.none() | st.integers(1, 5))
def test_alerts_are_as_rare_as_asked_and_each_outage_gets_one_recovery(results, after, repeat):
    streak, events = Streak(), []
    for now, succeeded in enumerate(results):
        streak, event = after_run(streak, AlertPolicy(after, repeat), succeeded, now)
        events.append(event)
    expected = []
    for succeeded, same in itertools.groupby(results):
        count = len(list(same))
        if succeeded:
            last_outage = list(
                itertools.takewhile(lambda ok: not ok, reversed(results[: len(expected)]))
            )
            expected += ["on_recover" if len(last_outage) >= after else None] + [None] * (count - 1)
        else:
            alerting = range(after - 1, count, repeat or count)
            expected += ["on_alert" if n in alerting else None for n in range(count)]
    assert events == expected
