"""The audit trail."""

import contextlib
import sqlite3

from support import chain
from support.api_client import TOKENS, ApiClient

ALICE, LIMITED = "alice-0123456789abcdef", "limited-0123456789abcdef"
PEOPLE = [
    *TOKENS,
    {"name": "alice", "token": ALICE, "access": "full"},
    {"name": "limited", "token": LIMITED, "access": "operate", "chains": ["B"]},
]


def test_each_change_is_recorded_once_with_who_made_it(on_any_store):
    project, api = on_any_store, ApiClient(on_any_store)
    api.serve(chain("A", "sleep 600"), chain("B", "false"), api={"tokens": PEOPLE})
    run = api.post("chains/A/start", {}, token=ALICE)["id"]
    api.post(f"runs/{run}/kill", token=ALICE)
    api.ended(run)
    api.post(f"runs/{run}/kill", status=409, token=ALICE)
    failed = api.ended(api.post("chains/B/start", {}, token=LIMITED)["id"])["id"]
    api.post(f"runs/{failed}/resume", token=LIMITED)
    for _ in range(2):  # the second changes nothing
        api.post("chains/A/pause", token=ALICE)
    project.run("unpause", "A")
    project.run("add", "C", "--command", "true", "--schedule", "0 0 1 1 *")
    project.run("remove", "C")

    listed = project.json("audit")[::-1]
    assert [(one["who"].partition(":")[0], one["action"], one["chain"]) for one in listed] == [
        *(("alice", action, "A") for action in ("start", "kill")),
        *(("limited", action, "B") for action in ("start", "resume")),
        ("alice", "pause", "A"),
        ("os", "unpause", "A"),
        *(("os", action, "C") for action in ("add", "remove")),
    ]
    assert [one["action"] for one in api.get(f"audit?run={run[:6]}")["entries"]] == [
        "kill",
        "start",
    ]
    assert {one["chain"] for one in api.get("audit", token=LIMITED)["entries"]} == {"B"}
    assert api.get("audit?chain=A", token=LIMITED)["entries"] == []
    first = api.get("audit?limit=5")
    assert first["entries"] + api.get(f"audit?before={first['next']}")["entries"] == listed[::-1]
    api.get("audit?before=x", status=400)


def test_an_entry_commits_with_its_change_and_is_kept_for_a_year(sandbox):
    sandbox.write(chain("A", "true"))
    sandbox.run("pause", "A")
    with contextlib.closing(sqlite3.connect(sandbox.path / ".runner/runner.db")) as store:
        store.executescript(
            "INSERT INTO audit (at, who, action) SELECT at - 364 * 86400, 'kept', 'x' FROM audit;"
            "INSERT INTO audit (at, who, action) VALUES (1, 'expired', 'x');"
            "CREATE TRIGGER refuse BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'no'); END"
        )
        sandbox.run("unpause", "A", code=1)
        assert sandbox.query("SELECT 1 FROM chains WHERE paused_at IS NOT NULL")
        store.execute("DROP TRIGGER refuse")
    assert len(sandbox.json("audit")) == 2
    sandbox.run("unpause", "A")
    assert [row["who"] for row in sandbox.query("SELECT who FROM audit WHERE action = 'x'")] == [
        "kept"
    ]
