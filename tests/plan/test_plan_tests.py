"""`runner test`."""

import json

from support import chain, process, shell

MONTH_END = """\
chains:
  - id: MONTH_END
    parameters: {region: {enum: [eu, us], default: eu}}
    timeout: 3d
    processes:
      - {id: LOCK, run: touch ran}
      - id: SHOPS
        depends_process: LOCK
        run: echo @GV(region) @RUNDATE(YYYY-MM-DD) @ENV(STAGE) @SECRET(WORD)
        timeout: 10m
        retries: 2
        retry_delay: 30m
        output: [{file_name: ran, write: [x]}]
        notifications: {on_retry: [{id: webhook, url: "http://127.0.0.1:PORT/"}]}
      - {id: TOTALS, for_each: "@RESULT(SHOPS)", call: SHOP, with: {shop: "@GV(item.name)"}}
      - id: READY
        exec: {id: http, url: "http://127.0.0.1:PORT/"}
        repeat: {until: {"@RESULT(READY)": done}, every: 1h}
      - {id: SEND, depends_process: READY, run: "echo @RESULT(TOTALS)"}
    finally:
      - {id: UNLOCK, run: touch ran}
    result: "@RESULT(TOTALS)"
    notifications: {on_fail: [{id: console}]}
  - id: SHOP
    parameters: {shop: {type: string}}
    processes: [{id: SUM, run: "echo @GV(shop)"}]
    result: "@RESULT(SUM)"
"""
SHOPS = {"result": [{"name": "north"}, {"name": "south"}]}


def case(expect, keys=None, **mock):
    mock = {"SHOPS": SHOPS, "READY": {"result": "done"}} | mock
    return {"chain": "MONTH_END", "env": {"STAGE": "ci"}, "mock": mock, "expect": expect} | (
        keys or {}
    )


def run(sandbox, *cases, code=0):
    sandbox.write_file("plan.yaml", MONTH_END.replace("PORT", str(sandbox.port)))
    sandbox.write_file("tests/month.test.json", json.dumps(cases, indent=1))
    return sandbox.run("test", "--json", code=code, env={"WORD": "sesame"})


def test_every_construct_plays_out_on_the_simulated_clock_and_nothing_really_runs(sandbox):
    sums = {"SHOP/SUM": {"each": [{"result": 1, "takes": "2h"}, {"result": 2}]}}
    cases = [
        case(
            {"result": [1, 2], "ran": ["TOTALS", "SEND"], "attempts": {"SHOP/SUM": 2}}
            | {"exec": {"SHOPS": {"command": "echo us 2030-01-31 ci sesame"}}},
            {"for": "2030-01-31", "set": {"region": "us"}},
            **sums,
        ),
        case(
            {"attempts": {"SHOPS": 3}, "notified": ["SHOPS/on_retry"], "not_notified": ["on_fail"]},
            SHOPS=[{"fail": "down"}, {"takes": "1d"}, SHOPS],
        ),
        case({"attempts": {"READY": 3}}, READY=[{"result": "no"}] * 2 + [{"result": "done"}]),
        case(
            {"status": "failed", "reason": "no data", "notified": ["on_fail"]}
            | {"ran": ["LOCK", "UNLOCK"], "not_ran": ["SEND", "SHOP/SUM"]},
            TOTALS={"fail": "no data"},
        ),
        case({"result": [7], "not_ran": ["SHOP/SUM"]}, TOTALS={"result": [7]}),
        case({"status": "failed", "ran": ["UNLOCK"]}, READY={"result": "never"}),
        case({"status": "refused", "reason": "region"}, {"set": {"region": "mars"}}),
    ]
    reports = json.loads(run(sandbox, *cases, code=None).stdout)
    assert [report["misses"] for report in reports] == [[]] * len(cases)
    minutes = [round(report["simulated_seconds"] / 60) for report in reports]
    assert minutes == [120, 70, 120, 0, 0, 3 * 24 * 60, 0]
    assert sorted(one.name for one in sandbox.path.iterdir()) == ["plan.yaml", "tests"]


def test_each_expectation_can_be_seen_to_fail(sandbox):
    wrong = {
        "status": "failed",
        "reason": "disk",
        "result": 1,
        "ran": ["SHOP/SUM"],
        "not_ran": ["SEND"],
        "attempts": {"LOCK": 2},
        "exec": {"SHOPS": {"command": "echo"}},
        "notified": ["on_fail"],
        "not_notified": ["SHOPS/on_retry"],
    }
    failing = case(wrong, {"for": "2030-01-31"}, SHOPS=[{"fail": "down"}, {"result": []}])
    passed, failed = json.loads(run(sandbox, case({}), failing, code=1).stdout)
    assert (passed["passed"], failed["passed"]) == (True, False)
    assert failed["misses"] == [
        "status: expected failed, got success",
        'reason: expected it to hold "disk", got success',
        "result: expected 1, got []",
        "SHOP/SUM did not run",
        "SEND ran",
        "LOCK ran 1 time(s), not 2",
        'SHOPS: expected {"command": "echo"}, got {"command": "echo eu 2030-01-31 ci ***"}',
        "on_fail was not sent",
        "SHOPS/on_retry was sent",
    ]
    text = sandbox.run("test", code=1).stdout
    assert f"FAIL tests/month.test.json:{failed['line']}: MONTH_END" in text
    assert "MONTH_END/SHOPS failed: down" in text


def test_a_slip_in_a_test_is_an_error_and_not_a_pass(sandbox):
    slips = [
        case({"not_ran": ["SNED"], "not_notified": ["on_fial"]}),
        case({}, {"chain": "MONTHEND"}),
        case({}, {"for": "31/01/2030"}, TOTALS={"result": 1}),
    ]
    report = run(sandbox, *slips, code=2).stderr
    for wanted in ("'SEND'?", "'on_fail'?", "'MONTH_END'?", "not an ISO date", "whole for_each"):
        assert wanted in report
    assert "unknown key 'skipped'" in run(sandbox, case({"skipped": ["SEND"]}), code=2).stderr
    run(sandbox, case({}))
    assert "found no test" in sandbox.run("test", "-k", "nothing", code=2).stderr


def test_undone_work_and_a_run_that_never_ends_fail_their_tests(sandbox):
    sandbox.write(
        chain(
            "PARENT",
            process(
                "LIST", "iterable", {"objects": []}, output_iterable="PROCESS_EXEC_DATA_OUTPUT"
            ),
        ),
        chain(
            "CHILD",
            "x",
            iterable="serie",
            depends_chains={"chain_id": "PARENT", "process_id": "LIST"},
        ),
        chain("ENDLESS", shell("P", "x", repeat={"every": "1d"})),
        chain("BUSY", shell("P", "x", for_each=[1], repeat={"every": "1s"})),
    )
    mock = {"LIST": {"result": [1, 2]}, "CHILD/P1": {"each": [{}, {"fail": "no"}]}}
    cases = [{"chain": "PARENT", "mock": mock}, {"chain": "ENDLESS", "mock": {"P": {"fail": "no"}}}]
    cases.append({"chain": "BUSY", "mock": {"P": {"each": [{"fail": "no"}]}}})
    sandbox.write_file("a.test.yaml", json.dumps(cases))
    undone, endless, busy = (one["misses"][0] for one in sandbox.json("test", code=1))
    assert "it left work undone: 1 of 2" in undone
    assert endless.endswith("it has not ended after 400 days")
    assert busy.endswith("P has not ended after 1,000 rounds")


def test_a_test_is_not_green_where_production_would_be_red(sandbox):
    sandbox.write(
        chain("A", "x"),
        chain("B", "x", depends_chains=["A"]),
        chain("EVAL", "x", 'sh -c "echo @RESULT(P1)"'),
    )
    cases = [
        {"chain": "A", "mock": {"B/P1": {"fail": "boom"}, "EVAL/P1": {}}},
        {"chain": "EVAL", "mock": {"P1": {"result": "a; b"}}},
        {"chain": "EVAL", "expect": {"status": "failed", "reason": "something else"}},
    ]
    sandbox.write_file("a.test.json", json.dumps(cases))
    dependent, refused, unmocked = sandbox.json("test", code=1)
    assert "the dependent chain B failed" in dependent["misses"][0]
    assert dependent["notes"] == ["the mock of EVAL/P1 was not used"]
    assert "must be plain" in refused["misses"][0]
    assert unmocked["notes"] == ["EVAL/P1 gave no result: give it a mock with a `result`"]
