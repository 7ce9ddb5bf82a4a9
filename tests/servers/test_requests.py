import http.client
import json
from concurrent.futures import ThreadPoolExecutor

from support import chain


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
