import http.client
import json
from concurrent.futures import ThreadPoolExecutor

from support import chain, shell


def test_posted_values_reach_the_chain_in_any_case(sandbox):
    sandbox.write_served(
        chain("test", "echo @GV(my_value_one) @GV(q) >> out.txt"),
        server={"endpoint": "/my_endpoint"},
    )
    sandbox.start()
    answer = sandbox.post("/my_endpoint/TEST/?q=2", {"MY_VALUE_ONE": "ONE", "q": 1})
    (run,) = sandbox.wait_for_runs(1)
    assert (answer.status, answer.body["run_id"]) == (200, run["id"])
    assert sandbox.lines() == ["ONE 2"]


def test_2000_posts_on_32_connections_give_2000_runs_with_their_own_values(sandbox):
    sandbox.write_served(chain("go", "echo @GV(n) @GV(RUN_ID) >> out.txt", max_concurrent_runs=8))
    sandbox.start()

    def post_share(first):
        connection, acknowledged = http.client.HTTPConnection("127.0.0.1", sandbox.port), []
        for number in range(first, 2000, 32):
            connection.request("POST", "/go", json.dumps({"n": number}))
            acknowledged.append(f"{number} {json.load(connection.getresponse())['run_id']}")
        connection.close()
        return acknowledged

    with ThreadPoolExecutor(32) as pool:
        acknowledged = [line for share in pool.map(post_share, range(32)) for line in share]
    assert len(sandbox.wait_for_runs(2000)) == len(acknowledged) == 2000
    assert sorted(sandbox.lines()) == sorted(acknowledged)


def listening(name, *processes, **server):
    return chain(
        name,
        *processes,
        triggers=[{"id": "server", "server": {"id": "web", "path": name, **server}}],
    )


def test_a_reply_can_wait_for_the_run_and_be_shaped(on_any_store):
    project = on_any_store
    shares = [{"key": "OUT", "name": "TEXT", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    response = {"status": 201, "body": {"said": "@GV(OUT_TEXT)", "key": "@SECRET(KEY)"}}
    project.write_served(
        listening("plain", "exit @GV(code)", wait=True),
        listening(
            "shaped",
            shell("P", "printf %s @GV(say); exit @GV(code)", output_share=shares),
            wait=True,
            response=response,
        ),
        listening("slow", "sleep 60", wait=True, wait_timeout="50ms"),
        listening("at_once", "true", response={"status": 202, "body": "run @GV(RUN_ID)"}),
    )
    project.start(env={"KEY": "hidden"})
    assert project.post("/plain", {"code": 0}).body["status"] == "success"
    failed = project.post("/plain", {"code": 3})
    assert (failed.status, failed.body["error"]) == (500, "P1: exit code 3")
    assert project.post("/shaped", {"say": '"<b>', "code": 0})[:2] == (
        201,
        {"said": '"<b>', "key": "***"},
    )
    assert project.post("/shaped", {"say": "x", "code": 1}).status == 500
    assert project.post("/slow").status == 202
    assert project.post("/at_once")[:2] == (202, f"run {project.runs('at_once')[0]['id']}")


def test_chains_on_one_route_are_asked_in_turn(sandbox):
    sandbox.write_served(
        listening("first", "true", path="hook", when={"@GV(kind)": "a"}),
        listening("rest", "true", path="hook"),
    )
    sandbox.start()
    for kind in "ab":
        sandbox.post("/hook", {"kind": kind})
    assert [run["chain"] for run in sandbox.runs()] == ["first", "rest"]
