"""Comparing what a test's run did with what the test expects."""

import json
from collections.abc import Iterator

from runner.app.plan_tests.cases import Case
from runner.app.plan_tests.playing import Performance
from runner.expressions.values import Json
from runner.plan.model import Project


def misses(case: Case, done: Performance) -> Iterator[str]:
    """Yield a sentence for each expectation that does not hold."""
    expected, full_name = case.expected, case.full_names
    got = f"{done.status}: {done.reason}" if done.reason else done.status
    if done.status != (status := expected.get("status", "success")):
        yield f"status: expected {status}, got {got}"
    elif done.reason and status == "success" and "reason" not in expected:
        yield f"it left work undone: {done.reason}; if that is meant, expect a `reason`"
    if expected.get("reason", "") not in (done.reason or ""):
        yield f"reason: expected it to hold {_shown(expected['reason'])}, got {got}"
    if "result" in expected and done.result != expected["result"]:
        yield f"result: expected {_shown(expected['result'])}, got {_shown(done.result)}"

    for name in expected.get("ran", ()):
        if not done.times_run(full_name[name]):
            yield f"{name} did not run"
    for name in expected.get("not_ran", ()):
        if done.times_run(full_name[name]):
            yield f"{name} ran"
    for name, count in expected.get("attempts", {}).items():
        if (times := done.times_run(full_name[name])) != count:
            yield f"{name} ran {times} time(s), not {count}"
    for name, wanted in expected.get("exec", {}).items():
        calls = done.stage.calls.get(full_name[name], [])
        given = [{key: call.get(key) for key in wanted} for call in calls]
        if wanted not in given:
            first = _shown(given[0]) if given else "no attempt"
            yield f"{name}: expected {_shown(wanted)}, got {first}"

    for name in expected.get("notified", ()):
        if full_name[name] not in done.stage.notified:
            yield f"{name} was not sent"
    for name in expected.get("not_notified", ()):
        if full_name[name] in done.stage.notified:
            yield f"{name} was sent"


def notes(case: Case, done: Performance, project: Project, *, has_failed: bool) -> Iterator[str]:
    """Yield what may explain a failure, or show that a test checks less than it seems to."""
    meant_idle = {case.full_names[name] for name in case.expected.get("not_ran", ())}
    for name in case.mocks:
        if not (done.times_run(name) or name in meant_idle or done.status == "refused"):
            yield f"the mock of {name} was not used"
    for chain in project.chains.values() if has_failed else ():
        for process in chain.processes.values():
            name = f"{chain.id}/{process.id}"
            is_read = process.keeps_result or process.iterates_over
            if is_read and name in done.stage.calls and name not in case.mocks:
                yield f"{name} gave no result: give it a mock with a `result`"


def _shown(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
