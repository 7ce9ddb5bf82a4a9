"""The rules that hold for every notifier, seen through the webhook."""

import itertools
import json
import threading
import time
from email.utils import formatdate

import pytest

from runner.engine.attached_files import MAX_COPIED_BYTES, open_original, take_snapshots
from runner.sdk import RetryLaterError, UndeliverableError
from runner.sdk.web import Answer
from support import chain, free_port, process, shell


def hook(web, path="/hook", **keys):
    return {"id": "webhook", "url": web.url + path, **keys}


def waiting(sandbox):
    return sandbox.query("SELECT * FROM notifications")


def first(*answers):
    """A route that gives these answers, and then succeeds."""
    left = iter(answers)
    return lambda request: next(left, (200, "ok"))


def test_with_no_message_it_says_what_failed_why_and_where(sandbox, web, notify):
    notify(hook(web), public_url="https://runner.example")
    [request], [run] = web.requests, sandbox.runs()
    link = f"https://runner.example/#/runs/{run['id']}"
    assert request.json == {
        "id": request.headers["idempotency-key"],
        "at": request.json["at"],
        "event": "on_fail",
        "chain": "MAIN",
        "process": "P",
        "run_id": run["id"],
        "url": link,
        "error": "disk full",
        "title": "Chain MAIN failed",
        "message": f"Chain MAIN failed: P: disk full\n{link}",
    }
    assert waiting(sandbox) == []


def test_the_plans_keys_beat_the_configs_and_outside_values_stay_data(web, notify):
    entry = {"id": "ops", "type": "webhook", "url": f"{web.url}/config", "method": "put"}
    text = 'a/b", "admin": "@ENV(HOME)'
    console = notify(
        {"id": "ops", "url": f"{web.url}/plan/@GV(x)", "payload": '{"a": "@GVESCAPE(x)"}'},
        {"id": "ops", "method": "get"},
        {"id": "ops", "url": "@GV(server)/chosen"},
        notifiers=[entry],
        outside={"x": text, "server": web.url},
    )
    got = {request.method: request for request in web.requests}
    assert len(web.requests) == 2
    assert got["PUT"].path.startswith("/plan/a%2Fb")
    assert got["PUT"].json == {"a": text}
    assert (got["GET"].path, got["GET"].body) == ("/config", b"")
    assert "cannot choose a URL's scheme or host" in console


def test_a_one_shot_run_retries_what_may_pass_and_drops_what_cannot(sandbox, web, notify):
    web.routes["/flaky"] = first((500, "oops"), None)
    web.routes["/busy"] = first((429, "slow down", {"Retry-After": 2}))
    web.routes["/gone"] = 404, "no such hook"
    web.routes["/dead"] = 503, "down"
    console = notify(
        *(hook(web, path, channel=path) for path in ("/flaky", "/gone", "/dead", "/busy", "/busy"))
    )
    assert len({request.json["id"] for request in web.sent_to("/flaky")}) == 1
    assert [len(web.sent_to(path)) for path in ("/flaky", "/gone", "/dead")] == [3, 1, 3]
    refused, again, second = web.sent_to("/busy")
    assert again.at - refused.at >= 1.99
    assert refused.json["id"] == again.json["id"] != second.json["id"]
    assert "status 404 no such hook" in console
    assert "the next daemon will send them" in console
    assert len(waiting(sandbox)) == 1
    [fault] = sandbox.json("show", sandbox.runs()[0]["id"])["notification_faults"]
    assert (fault["event"], fault["error"]) == ("on_fail", "dropped: status 404 no such hook")


def test_max_concurrents_and_min_interval_hold(web, notify):
    now, peaks, lock, three = {"/one": 0, "/three": 0}, {}, threading.Lock(), threading.Barrier(3)

    def count(request):
        with lock:
            now[request.path] += 1
            peaks[request.path] = max(peaks.get(request.path, 0), now[request.path])
        if request.path == "/three":
            three.wait(30)
        time.sleep(0.05)
        with lock:
            now[request.path] -= 1
        return 200, "ok"

    web.routes = dict.fromkeys(now, count)
    paces = {"one": {}, "three": {"maxConcurrents": 3}, "paced": {"minInterval": 300}}
    started = time.time()
    notify(
        *({"id": name, "message": str(n)} for name in paces for n in range(6)),
        notifiers=[
            {"id": name, "type": "webhook", "url": f"{web.url}/{name}", **keys}
            for name, keys in paces.items()
        ],
    )
    assert peaks == {"/one": 1, "/three": 3}
    assert [request.json["message"] for request in web.sent_to("/one")] == list("012345")
    assert web.sent_to("/paced")[-1].at - started >= 5 * 0.3


def test_it_is_stored_with_its_cause_and_survives_a_crash_without_its_secrets(sandbox, web):
    web.default = web.hang
    entry = {"id": "ops", "type": "webhook", "url": f"{web.url}/hook/path-s3cret"}
    entry["headers"] = {"Authorization": "Bearer header-s3cret"}
    told = {"on_fail": [{"id": "ops", "message": "@GV(ERROR) @SECRET(KEY)"}]}
    leaky = shell("P", "echo bad key @SECRET(KEY) >&2; false", notifications=told)
    sandbox.write_served(chain("MAIN", leaky), config={"notifiers": [entry]})
    sandbox.env["KEY"] = "env-s3cret"
    daemon = sandbox.start()
    sandbox.post("/MAIN")
    sandbox.wait_for_runs(1)
    assert len(waiting(sandbox)) == 1
    sandbox.wait(lambda: web.requests)
    daemon.kill()

    stored = [path for path in (sandbox.path / ".runner").rglob("*") if path.is_file()]
    assert not any(b"s3cret" in path.read_bytes() for path in stored)
    web.default = 200, "ok"
    sandbox.start()
    sandbox.wait(lambda: not waiting(sandbox))
    before, after = web.requests
    assert before.json == after.json
    assert after.json["message"].endswith("bad key *** ***")
    assert after.path == "/hook/path-s3cret"
    assert after.headers["authorization"] == "Bearer header-s3cret"


def test_a_dead_notifier_holds_up_neither_runs_nor_other_destinations(sandbox, web):
    web.routes["/hang"] = web.hang
    closed = {"id": "webhook", "url": f"http://127.0.0.1:{free_port()}/s3cret"}
    told = {"on_start": [hook(web, "/hang"), closed], "on_end": [hook(web, "/well")]}
    sandbox.write_served(chain("MAIN", "true", notifications=told))
    daemon = sandbox.start()
    for _ in range(5):
        sandbox.post("/MAIN")
    sandbox.wait_for_runs(5)
    sandbox.wait(lambda: len(web.sent_to("/well")) == 5, timeout=30)
    daemon.wait_for_log("Connection refused")
    assert len(web.sent_to("/hang")) == 1
    assert "s3cret" not in daemon.log


def test_order_outlasts_an_outage_and_a_bad_one_blocks_nothing(sandbox, web):
    is_up, delivered = threading.Event(), []

    def serve(request):
        if not is_up.is_set() or request.json["message"] == "poison":
            return 500, "oops"
        delivered.append(request.json["message"])
        return 200, "ok"

    web.default = serve
    told = {"on_end": [hook(web, message="@GV(text)")]}
    sandbox.write_served(chain("MAIN", "true", notifications=told))
    sandbox.start()
    sandbox.post("/MAIN", {"text": "failing"})
    sandbox.wait(lambda: any(row["tries"] for row in waiting(sandbox)))
    is_up.set()
    for text in ("recovered", "poison", "later"):
        sandbox.post("/MAIN", {"text": text})
    sandbox.wait(lambda: len(delivered) == 3)
    assert delivered == ["failing", "recovered", "later"]


def test_a_long_backlog_goes_out_in_order(sandbox, web):
    delivered = []
    web.default = lambda request: (
        (503, "down") if len(web.requests) <= 100 else delivered.append(request.json) or (200, "")
    )
    told = {"on_end": [hook(web, payload=[number]) for number in range(200)]}
    sandbox.write(chain("MAIN", "true", notifications=told))
    sandbox.force()
    first_round = delivered.index([0])  # those that had their first try as the service came back
    assert first_round <= 1
    assert delivered[first_round:] == sorted(delivered[first_round:])
    assert len(delivered) == 200


def test_an_items_end_is_told_before_the_next_ones_start(sandbox, web):
    items = {"objects": [{"v": "north"}, {"v": "south"}]}
    told = {f"on_{one}": [hook(web, message=f"{one} @GV(v)")] for one in ("start", "end")}
    series = {"iterable": "serie", "input": [{"v": "v"}], "notifications": told}
    sandbox.write(
        chain("MAIN", process("P", "iterable", items, output_iterable="PROCESS_EXEC_DATA_OUTPUT")),
        chain("EACH", "true", depends_chains={"chain_id": "MAIN", "process_id": "P"}, **series),
    )
    sandbox.force("MAIN", "-fd")
    messages = [request.json["message"] for request in web.requests]
    assert messages == ["start north", "end north", "start south", "end south"]


def test_it_never_tells_of_another_runs_value(sandbox, web):
    messages = ["<@GV(BANK_balance)>", "<@GV(@CONCAT(BANK, _balance))>"]
    told = {
        event: [hook(web, message=message) for message in messages]
        for event in ("on_start", "on_end", "on_fail")
    }
    share = [{"key": "BANK", "name": "balance", "value": "@GV(who)"}]
    main = chain(
        "MAIN",
        shell("CHECK", "test @GV(who) = alice", notifications=told),
        shell("READ", "true", depends_process=["CHECK"], output_share=share),
        notifications={"on_fail": told["on_fail"], "on_end": told["on_end"]},
    )
    sandbox.write(main)
    sandbox.force("MAIN", "--custom_values", json.dumps({"who": "alice"}))
    assert [request.json["message"] for request in web.requests[-2:]] == ["<alice>"] * 2
    web.requests.clear()
    sandbox.force("MAIN", "--custom_values", json.dumps({"who": "bob"}), code=1)
    assert [request.json["message"] for request in web.requests] == ["<>"] * 6


def test_one_that_is_sent_late_tells_of_the_moment_of_its_event(sandbox, web):
    web.default = lambda request: (200 if sandbox.statuses() == ["success"] else 503, "")
    message = "@GV(RUN_STATUS) <@RESULT(A)> <@GV(CHAIN_DURATION_SECONDS)>"
    told = [hook(web, message=message)]
    by_output = [hook(web, "/@GV(PROCESS_EXEC_MSG_OUTPUT)")]
    main = chain(
        "MAIN",
        shell("A", "echo >> n; wc -l < n", notifications={"on_end": by_output}),
        shell(
            "B",
            "test @RESULT(A) = 2",
            chain_action_on_fail="retry",
            notifications={"on_fail": told},
        ),
        notifications={"on_start": told},
        retries=1,
    )
    sandbox.write(main)
    sandbox.start("-f", "MAIN", until=None)
    sandbox.wait(
        lambda: web.requests and not waiting(sandbox) and sandbox.statuses() == ["success"]
    )
    assert {one.json["message"] for one in web.sent_to("/hook")} == {
        "running <> <>",
        "running <1> <>",
    }
    assert {one.path for one in web.requests} == {"/hook", "/1", "/2"}


def test_a_result_keeps_its_type_in_a_body(sandbox, web):
    web.routes["/rows"] = 200, [{"n": 1}]
    body = {"rows": "@RESULT(GET)", "n": "@RESULT(GET.0.n)", "text": "n=@RESULT(GET.0.n)"}
    get = process("GET", "http", {"url": f"{web.url}/rows"})
    post = process("POST", "http", {"url": f"{web.url}/hook", "method": "post", "data": body})
    sandbox.write(chain("MAIN", get, post, notifications={"on_end": [hook(web, payload=body)]}))
    sandbox.force()
    sent = {"rows": [{"n": 1}], "n": 1, "text": "n=1"}
    assert [request.json for request in web.sent_to("/hook")] == [sent, sent]


def test_an_approval_is_told_of_with_the_link_to_the_run_that_waits(sandbox, web):
    asks = process("OK", "approval", {"message": "Pay @GV(sum)?", "deadline": "1h"})
    told = {"on_approval": [hook(web), hook(web, message="@GV(APPROVAL_URL)")]}
    call = {"id": "CALL", "call": "PAY", "with": {"sum": "@GV(sum)"}}
    pay = chain("PAY", asks, parameters={"sum": {}}, triggers=[])
    sandbox.write_served(
        chain("MAIN", call, notifications=told), pay, public_url="https://r.example"
    )
    sandbox.start()
    sandbox.post("/MAIN", {"sum": 5})
    sandbox.wait(lambda: len(web.requests) == 2)
    link = f"https://r.example/#/runs/{sandbox.runs('PAY')[0]['id']}"
    default, own = (request.json for request in web.requests)
    question, deadline, last = default["message"].splitlines()
    assert question == "Chain MAIN waits for an approval: OK: Pay 5?"
    assert deadline.startswith("Answer by 20")
    assert last == default["url"] == own["message"] == link


def test_a_payload_carries_the_secrets_that_it_names_and_no_others(web, notify):
    payload = {"routing_key": "@SECRET(KEY)", "token": "l1teral", "text": "@GV(error) @GV(ERROR)"}
    console = notify(
        hook(web, payload=payload), outside={"error": "bad s3cret"}, env={"KEY": "s3cret"}
    )
    sent = {"routing_key": "s3cret", "token": "l1teral", "text": "bad *** bad ***"}
    assert (web.requests[0].json, "s3cret" in console) == (sent, False)


def test_a_file_too_large_to_copy_is_sent_only_if_it_is_unchanged(tmp_path):
    path = tmp_path / "large"
    with path.open("wb") as file:
        file.truncate(MAX_COPIED_BYTES + 1)
    [snapshot] = take_snapshots([str(path)])
    assert snapshot.content is None
    open_original(str(path), snapshot.described()).close()
    path.write_text("another")
    with pytest.raises(ValueError, match="has changed since the event"):
        open_original(str(path), snapshot.described())


def test_which_statuses_are_worth_another_try():
    for status, error in itertools.chain(
        itertools.product((301, 400, 401, 403, 404, 410), [UndeliverableError]),
        itertools.product((408, 429, 500, 502), [ConnectionError]),
    ):
        with pytest.raises(error):
            Answer(status, {"Retry-After": "soon"}, "").check()
    with pytest.raises(RetryLaterError) as raised:
        Answer(503, {"Retry-After": formatdate(time.time() + 600, usegmt=True)}, "").check()
    assert 500 < raised.value.seconds <= 600
