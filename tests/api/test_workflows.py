"""What the API says of parameters, loops, calls and pools. The client checks it by OpenAPI."""

from support.building import chain

SQUARE = chain(
    "square",
    {"id": "it", "run": "echo $((@GV(n) * @GV(n)))"},
    parameters={"n": {"enum": [1, 2, 3]}},
    result="@RESULT(it)",
)
MAIN = chain(
    "main",
    {"id": "each", "for_each": [1, 2, 3], "call": "square", "with": {"n": "@GV(item)"}},
    {"id": "one", "call": "square", "with": {"n": 2}},
    {"id": "hold", "run": "echo @RESULT(each.2) @RESULT(one); sleep 600", "pools": ["db"]},
    {"id": "next", "run": "true", "pools": ["db"], "depends_process": ["each", "one"]},
)
SHOUT = """
from runner.sdk import function, hookimpl

@hookimpl
def runner_functions():
    return [function("SHOUT")(lambda {arguments}: text.upper())]
"""


def test_loops_calls_results_and_pools(api_on_any_store):
    api = api_on_any_store.serve(SQUARE, MAIN, config={"pools": {"db": 1}})
    assert api.get("chains/square")["parameters"] == [
        {"name": "n", "required": True, "schema": {"enum": [1, 2, 3]}}
    ]
    refused = api.post("chains/square/start", {"custom_values": {"n": 4}}, status=400)
    assert [problem["path"] for problem in refused["problems"]] == ["n"]

    run_id = api.post("chains/main/start")["id"]
    api.sandbox.wait(lambda: api.get("pools")["pools"][0]["waiting"])
    (pool,) = api.get("pools")["pools"]
    assert [user["process"] for user in pool["holders"] + pool["waiters"]] == ["hold", "next"]

    run = api.get(f"runs/{run_id}")
    each, one, *_ = run["processes"]
    assert each["items"] == {"total": 3, "counts": {"success": 3}}
    assert (each["result"], one["result"]) == (["1", "4", "9"], "4")
    assert api.get(f"runs/{one['called_run']}")["result"] == "4"
    assert {"process": "next", "what": "waits for pool db", "until": None} in run["waiting"]
    items = api.get(f"runs?parent={run_id}&process=each")["runs"]
    assert [item["item"] for item in items] == ["3", "2", "1"]
    api.get("runs?process=each", status=400)
    api.ended(api.post(f"runs/{run_id}/kill")["id"])


def test_a_run_whose_definition_no_longer_compiles_still_shows(api):
    api.write(chain("old", "echo @SHOUT(a)", "false"))
    api.sandbox.install("shout", SHOUT.format(arguments="text"))
    api.sandbox.force("old", code=1)
    api.sandbox.install("shout", SHOUT.format(arguments="text, times"))
    api.serve(chain("old", "echo @SHOUT(a, 2)"))
    (listed,) = api.get("runs")["runs"]
    run = api.get(f"runs/{listed['id']}")
    assert [process["id"] for process in run["processes"]] == ["P1", "P2"]
    assert (run["processes"][1]["status"], run["is_outdated"]) == ("failed", True)
    assert "P2: exit code 1" in api.sandbox.run("show", run["id"]).stdout
