"""The board of a business date."""

from support import chain, process
from support.api_client import TOKENS
from support.calendars import WallClock, ics, scheduled

LIMITED = "limited-0123456789abcdef"
GATE = "until [ -e go ]; do sleep 0.05; done"


def nightly(id, rule, *commands, **keys):
    return scheduled(id, rule, *commands, trigger={"catch_up": "none"}, **keys)


def states(board):
    return {one["chain"]: one["state"] for one in board["chains"]}


def start_for(api, chain_id, date, until="23:59"):
    api.post(
        f"chains/{chain_id}/backfill",
        {"from": date, "to": f"{date}T{until}", "beyond_history": True},
    )
    return api.sandbox.runs(chain_id)[-1]["id"]


def test_each_state_of_a_date(api_on_any_store):
    api, day = api_on_any_store, "2020-01-31"
    api.sandbox.write_file("calendars/off.ics", ics("DTSTART:20200131|RRULE:FREQ=YEARLY"))
    join = {"id": "all_of", "chains": ["SALES", "STOCK", "OFF"], "files": ["in/{date}.csv"]}
    api.serve(
        nightly("SALES", "0 1 * * *"),
        nightly("STOCK", "0 2 * * *", "echo no stock >&2; false"),
        nightly("SLOW", "0 2 * * *", GATE),
        nightly("MISSED", "0 3 * * *"),
        nightly("HALF", "0 3,15 * * *"),
        nightly("LATE", "0 3 * * *", alerts={"finish_by": "07:00"}),
        nightly("OFF", "0 4 * * *", calendars={"disable": "off"}),
        chain("AFTER", "true", depends_chains=["SLOW"]),
        chain("JOIN", "true", triggers=[join]),
        chain("BY_HAND", "true"),
        api={"tokens": [*TOKENS, {"token": LIMITED, "chains": ["JOIN", "SALES"]}]},
    )
    slow = start_for(api, "SLOW", day)
    for name in ("SALES", "STOCK"):
        api.ended(start_for(api, name, day))
    api.ended(start_for(api, "HALF", day, until="12:00"))
    api.run("MISSED", process="P1", **{"for": day})
    board = api.get(f"board?for={day}")
    assert states(board) == {
        "SALES": "done",
        "STOCK": "failed",
        "SLOW": "running",
        "MISSED": "not_run",
        "HALF": "not_run",
        "LATE": "late",
        "AFTER": "waiting",
        "JOIN": "waiting",
    }
    found = {one["chain"]: one for one in board["chains"]}
    assert found["STOCK"]["reason"].endswith("no stock")
    assert found["LATE"]["deadline"] == f"{day}T07:00:00+00:00"
    assert (found["SLOW"]["run_id"], found["AFTER"]["after"]) == (slow, ["SLOW"])
    assert found["JOIN"]["after"] == ["SALES", "STOCK"]
    assert "STOCK" in found["JOIN"]["reason"]
    assert "in/20200131.csv" in found["JOIN"]["reason"]
    assert board["expected_at"] is None

    limited = api.get(f"board?for={day}", token=LIMITED)
    assert list(states(limited)) == ["SALES", "JOIN"]
    assert "STOCK" not in str(limited)

    api.sandbox.write_file("go", "")
    api.sandbox.wait(lambda: states(api.get(f"board?for={day}"))["AFTER"] == "done")
    api.run("BY_HAND")
    assert states(api.get("board"))["BY_HAND"] == "done"
    assert states(api.get("board?for=tomorrow"))["MISSED"] == "due"
    assert "not a date" in api.get("board?for=31/01/2020", status=400)["error"]


def test_recent_durations_give_the_finish_and_the_risk(api):
    clock = WallClock(api.sandbox)
    clock.set("2030-01-01T00:00Z")
    command = "until rm go 2>/dev/null; do sleep 0.02; done"
    api.serve(nightly("LOAD", "0 23 20 * *", command, alerts={"finish_by": "23:30"}))
    for _ in range(5):
        run = api.post("chains/LOAD/start")["id"]
        clock.move(3600)
        api.sandbox.write_file("go", "")
        api.ended(run)
    board = api.get("board?for=2030-01-20")
    (entry,) = board["chains"]
    assert (entry["state"], entry["deadline"]) == ("at_risk", "2030-01-20T23:30:00+00:00")
    assert board["expected_at"] == entry["expected_at"]
    assert entry["expected_at"].startswith("2030-01-21T00:00")


def test_the_run_that_counts_is_the_one_under_way_or_the_last_to_end(api_on_any_store):
    api, day = api_on_any_store, "2020-01-31"
    waits = process("W", "wait", {"time": "1d"})
    api.serve(nightly("A", "0 2 * * *", "test -e mended"), nightly("B", "0 2 * * *", waits))

    def start(chain_id, time, **more):
        return api.post(f"chains/{chain_id}/start", {"for": f"{day}T{time}", **more})["id"]

    def standing():
        found = api.get(f"board?for={day}")["chains"]
        return [(one["state"], one["reason"]) for one in found]

    api.ended(start("A", "15:00"))
    later = start("A", "16:00", at="1d")
    assert standing()[0][0] == "failed"
    api.sandbox.write_file("mended", "")
    api.ended(start("A", "02:00"))
    api.post(f"runs/{later}/kill")
    start("B", "03:00", at="1d")
    assert standing() == [
        ("done", "1 of its 2 runs failed"),
        ("waiting", "it waits for its start time"),
    ]
    start("B", "02:00")
    api.sandbox.wait(lambda: "waits until" in (standing()[1][1] or ""))
