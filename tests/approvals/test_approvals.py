"""The `approval` executor, and answering by command and by API."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import chain, process, shell
from support.api_client import TOKENS, ApiClient

ALICE, BOB, CAROL, DAVE = (f"{name}-0123456789abcdef" for name in ("alice", "bob", "carol", "dave"))
NAMESAKE = "namesake-0123456789abcdef"
PEOPLE = [
    *TOKENS,
    {"name": "alice", "token": ALICE, "access": "operate", "groups": ["finance"]},
    {"name": "bob", "token": BOB, "access": "operate", "groups": ["finance"]},
    {"name": "Finance", "token": NAMESAKE, "access": "operate"},
    {"name": "carol", "token": CAROL, "access": "operate"},
    {"name": "dave", "token": DAVE, "access": "operate", "groups": ["finance"], "chains": ["X*"]},
]
LIMIT = {"limit": {"type": "integer", "maximum": 100}, "why": {"default": "a@b for @GV(CHAIN_ID)"}}
TELL = {"on_approval": [{"id": "console", "message": "ASKS @GV(APPROVAL_MESSAGE)"}]}


def approval(id="OK", keys=None, **parameters):
    return process(id, "approval", parameters, **(keys or {}))


def waiting(api, count, **keys):
    listed = lambda: api.get("approvals", **keys)  # noqa: E731
    return api.sandbox.wait(lambda: (found := listed())["total"] == count and found["approvals"])


def test_only_an_approver_who_did_not_start_it_answers_and_only_once(on_any_store):
    api = ApiClient(on_any_store)
    on_any_store.env["KEY"] = "hunter2-key"
    asks = approval(
        message="Pay with @SECRET(KEY)?", approvers=["finance"], four_eyes=True, parameters=LIMIT
    )
    pays = shell("PAY", "echo @RESULT(OK.limit) @RESULT(OK.why) @RESULT(OK.approved_by) >> out.txt")
    api.serve(chain("MAIN", asks, pays, notifications=TELL), api={"tokens": PEOPLE})
    run = api.post("chains/MAIN/start", {}, token=ALICE)["id"]
    (asked,) = waiting(api, 1, token=BOB)
    assert (asked["run_id"], asked["message"], asked["barred"]) == (run, "Pay with ***?", None)
    api.daemon.wait_for_log("ASKS Pay with ***?")
    on_any_store.wait(lambda: not on_any_store.query("SELECT 1 FROM notifications"))

    api.daemon.kill()
    api.daemon = on_any_store.start()
    on_any_store.run("restart")
    shown = api.get(f"runs/{run}")
    assert (shown["status"], shown["waiting_for"][0]["process"]) == ("running", "OK")
    path, good = f"runs/{run}/approve", {"values": {"limit": "50"}, "note": "fine hunter2-key"}
    assert "you started" in api.post(path, good, status=403, token=ALICE)["error"]
    assert "only finance" in api.post(path, good, status=403, token=CAROL)["error"]
    api.post(path, good, status=403, token=NAMESAKE)
    api.post(path, good, status=403)  # full access is not an approver's
    assert api.request("POST", path, good, token=DAVE).status in (403, 404)
    assert api.get("approvals", token=DAVE)["total"] == 0
    for bad in ({}, {"limit": 101}, {"limit": 1, "limt": 1}):
        assert "lim" in api.post(path, {"values": bad}, status=400, token=BOB)["error"]
    api.post("chains/MAIN/start", {"process": "PAY"}, status=403, token=ALICE)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: api.request("POST", path, good, token=BOB), range(6)))
    assert sorted(answer.status for answer in answers) == [200] + [409] * 5
    assert api.ended(run)["status"] == "success"
    assert on_any_store.lines() == ["50 a@b for MAIN bob"]
    (entry,) = api.get("audit?who=bob")["entries"]
    assert (entry["action"], entry["run"]) == ("approve", run)
    assert entry["note"] == "fine *** (limit=50, why=a@b for MAIN)"
    assert "ASKS" not in api.daemon.log


def test_a_rejection_a_deadline_or_a_kill_fails_it_and_a_resume_asks_again(sandbox):
    api = ApiClient(sandbox).serve(
        chain("NO", approval(approvers="finance")),
        chain("LATE", approval(deadline="50ms")),
        chain("KILLED", approval()),
        chain("OWN", approval(four_eyes=True)),
    )
    no, late, killed, own = (
        sandbox.run("start", name).stdout.strip() for name in ("NO", "LATE", "KILLED", "OWN")
    )
    assert "nobody answered by the deadline" in api.ended(late)["reason"]
    waiting(api, 3)
    assert "waits for no approval" in sandbox.run("approve", late, code=1).stderr
    assert "you started this run" in sandbox.run("approve", own, code=None).stderr
    api.post(f"runs/{killed}/kill")
    api.post(f"runs/{killed}/approve", {}, status=409)

    rejected = sandbox.json("reject", no[:6], "--note", "wrong month", "--wait")
    assert rejected["reason"].startswith("OK: rejected by os:")
    assert rejected["reason"].endswith(": wrong month")
    api.post(f"runs/{no}/resume")
    waiting(api, 2)
    api.daemon.stop()
    assert "no daemon is running" in sandbox.run("approve", no).stderr
    sandbox.start()
    assert api.ended(no)["status"] == "success"


def test_approvals_of_items_and_called_chains_show_on_the_parent_run(sandbox):
    each = approval("EACH", {"for_each": ["a", "b"], "max_parallel": 2}, message="Ship @GV(item)?")
    api = ApiClient(sandbox).serve(
        chain("MAIN", each, {"id": "CALL", "call": "INNER"}, notifications=TELL),
        chain("INNER", approval("INSIDE")),
    )
    run = api.post("chains/MAIN/start", {})["id"]
    waiting(api, 3)
    api.daemon.wait_for_log("ASKS", 3)
    first = api.get("approvals?limit=2")
    assert len(api.get(f"approvals?after={first['next']}")["approvals"]) == 1
    asked = api.get(f"runs/{run}")["waiting_for"]
    assert sorted(one["message"] for one in asked) == ["Approve INSIDE?", "Ship a?", "Ship b?"]
    assert "several approvals" in api.post(f"runs/{run}/approve", {}, status=400)["error"]
    api.post(f"runs/{run}/approve", {"process": "INSIDE"})
    api.post(f"runs/{next(one for one in asked if one['process'] == 'EACH')['run_id']}/approve")
    api.post(f"runs/{run}/approve")
    assert api.ended(run)["status"] == "success"


def test_a_rerun_by_another_does_not_free_the_first_starter_to_approve(sandbox):
    asks = approval(approvers="Finance", four_eyes=True)
    api = ApiClient(sandbox).serve(chain("MAIN", asks), api={"tokens": PEOPLE})
    first = api.post("chains/MAIN/start", {}, token=ALICE)["id"]
    api.post(f"runs/{first}/kill")
    api.ended(first)
    second = api.post(f"runs/{first}/rerun", token=CAROL)["id"]
    waiting(api, 1)
    api.post(f"runs/{second}/approve", status=403, token=ALICE)
    api.post(f"runs/{second}/approve", token=BOB)


def test_validate_warns_of_an_approval_that_gates_nothing_or_names_nobody(sandbox):
    ApiClient(sandbox).write(
        chain("OPEN", approval(approvers=["finanse", "Bob"]), shell("PAY", "true")),
        chain("SHUT", "true", approval(), shell("SEND", "true", depends_process="OK")),
        api={"tokens": PEOPLE[:-1]},
    )
    done = sandbox.run("validate")
    warnings = [line for line in (done.stdout + done.stderr).splitlines() if "warning:" in line]
    assert len(warnings) == 2
    assert "so PAY runs without approval" in "".join(warnings)
    assert "did you mean 'finance'" in "".join(warnings)


def test_an_approval_moves_to_another_node(sandbox, postgres):
    sandbox.env["RUNNER_STORE"] = postgres.new_database()
    sandbox.write(
        chain("MAIN", approval(), shell("P", "echo $NODE > out.txt", depends_process="OK"))
    )
    sandbox.run("migrate")
    first = sandbox.start("worker", env={"NODE": "first"})
    run = sandbox.run("start", "MAIN").stdout.strip()
    sandbox.wait(lambda: sandbox.query("SELECT 1 FROM attempts WHERE summary IS NOT NULL"))
    first.kill()
    sandbox.start("worker", env={"NODE": "second"})
    assert sandbox.json("approve", run, "--wait")["status"] == "success"
    assert sandbox.lines() == ["second"]


@pytest.mark.parametrize(
    "mistakes",
    [
        {
            "with a unit": {"deadline": 30},
            "approvers": {"approvers": []},
            "this name is reserved": {"parameters": {"note": {}}},
            "cannot be secret": {"parameters": {"pin": {"secret": True}}},
            "minimun": {"parameters": {"n": {"minimun": 1}}},
            "cannot depend on a run's values": {"four_eyes": "@GV(strict)"},
            "intger": {"parameters": {"n": {"type": "intger"}}},
        },
        {"who may approve": {"approvers": ["@GV(who)"]}},
    ],
)
def test_mistakes_show_at_load(sandbox, mistakes):
    listed = (approval(f"P{n}", **keys) for n, keys in enumerate(mistakes.values()))
    sandbox.write_served(chain("MAIN", *listed))
    report = sandbox.run("validate", code=2).stderr
    assert [message for message in mistakes if message not in report] == []
