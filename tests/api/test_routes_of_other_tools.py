import uuid

from support import chain, process, shell
from support.web_server import WebServer

ANN = {"user": "ann", "password": "correct horse"}


def test_runnertys_routes(api):
    steps = chain(
        "STEPS",
        "echo @GV(name) >> out.txt",
        shell("P2", "test -e mended", depends_process=["P1"]),
        shell("P3", "echo last >> out.txt", depends_process=["P2"]),
        execId="second-name",
        custom_values={"name": "nobody"},
    )
    slow = chain("SLOW", process("WAIT", "wait", {"time": "1h"}))
    api.serve(steps, slow, api={"users": [ANN], "basePath": "/old/api"})
    assert api.post("/old/api/auth", {"user": "ann"}, token=None)["success"] is False
    form = {"content-type": "application/x-www-form-urlencoded"}
    login = api.post("/old/api/auth", b"user=ann&password=correct+horse", headers=form, token=None)
    assert api.get("/old/api/chains", token=None, status=401) == {"message": "Unauthorized"}
    assert api.get("/old/api/health", token=None)
    idle = api.get(f"/old/api/chains?token={login['token']}", token=None)[0]
    assert (idle["uId"], idle["execId"], idle["status"]) == ("STEPS_main", "second-name", "stop")
    assert "started_at" not in idle

    def statuses(name):
        found = api.get(f"/old/api/chain/{name}/{name}_main")
        return " ".join(one["status"] for one in (found, *found["processes"]))

    def act(verb, name, process_id, status=200, **more):
        body = {"chainId": name, "uniqueId": f"{name}_main", "processId": process_id, **more}
        api.post(f"/old/api/process/{verb}", body, status=status)

    def until(name, wanted):
        api.sandbox.wait(lambda: statuses(name) == wanted)

    act("retry", "STEPS", "P2", 423)
    assert api.post("/old/api/chain/forceStart/STEPS", {"custom_values": {"name": "ann"}}) == ""
    api.sandbox.wait(lambda: statuses("STEPS").startswith("error end error"))
    (failed,) = api.get("/old/api/chains/status/error")
    assert (failed["custom_values"], bool(failed["duration_humanized"])) == ({"name": "ann"}, True)
    assert api.get("/old/api/process/STEPS/second-name/P2")["status"] == "error"
    assert len(api.get("/old/api/processes/STEPS/STEPS_main")) == 3
    act("retry", "STEPS", "P1", 423)
    act("retry", "STEPS", "P9", 404)
    act("end", "STEPS", "P2", continueChain=True)
    until("STEPS", "end end end end")
    api.run("STEPS")
    api.sandbox.write_file("mended", "")
    act("retry", "STEPS", "P2")
    until("STEPS", "end end end end")
    assert api.sandbox.lines() == ["ann", "last", "nobody", "last"]

    api.post("/old/api/chain/forceStart/SLOW")
    until("SLOW", "running running")
    act("kill", "SLOW", "WAIT")
    until("SLOW", "error error")
    api.post("/old/api/chain/forceStart/SLOW")
    assert api.post("/old/api/chain/stop/SLOW/SLOW_main") == ""
    until("SLOW", "stop error")
    api.post("/old/api/chain/forceStart/NONE", status=404)
    api.get("/old/api/chain/SLOW/other", status=404)

    fields = {"chainsFieldsResponse": ["id", "processes"], "processFieldsResponse": ["status"]}
    api.write(slow, api=fields)
    expected = [{"id": "SLOW", "processes": [{"status": "error"}]}]
    api.sandbox.wait(lambda: api.request("GET", "/chains").body == expected)


def test_mercurys_routes(api):
    yearly = [{"id": "schedule", "schedule_interval": "0 0 29 2 *"}]
    api.serve(chain("Z", "true"), chain("REPORT", "true", name="Daily report", triggers=yearly))
    path = "/api/jobs/Daily%20report"

    def job():
        listing = api.get("/api/jobs")
        assert [job["name"] for job in listing["jobs"]] == ["Daily report", "Z"]
        return listing["jobs"][0]

    assert job()["cron_schedule"] == "0 0 29 2 *"
    assert {"start_time", "stop_time", "last_execution"} & job().keys() == {"start_time"}
    assert api.post(path)["message"] == "Job Daily report executed"
    api.sandbox.wait_for_runs(1)
    api.call("PUT", path, status=400)
    assert api.call("DELETE", path)["type"] == "stop"
    assert {"start_time", "stop_time", "last_execution"} - job().keys() == {"start_time"}
    assert job()["iterations"] == 1
    for method in ("DELETE", "POST"):
        api.call(method, path, status=400)
    assert api.call("PUT", "/api/jobs/REPORT")["type"] == "start"
    api.post("/api/jobs/none", status=404)


def test_ruoks_routes(api_on_any_store):
    api = api_on_any_store.serve()
    with WebServer() as site:
        site.routes["/down"] = 503, "closed"
        job = {
            "name": "home",
            "cronexp": "0 0 29 2 *",
            "endpoint": f"{site.url}/up",
            "httpmethod": "get",
            "successStatuses": [200],
            "maxRetries": 0,
            "headers": '{"X-Note": "@ENV(HOME)", "Authorization": "Bearer hunter2"}',
        }
        assert "cronexp" in api.post("/v1/jobs", job | {"cronexp": ""}, status=400)["error"]
        api.post("/v1/jobs", job | {"cronexp": "soon"}, status=400)
        for name in ("home", "second"):
            assert api.post("/v1/jobs", job | {"name": name}, status=201) == {
                "message": "job created"
            }
        listing = api.get("/v1/jobs?limit=1")
        (first,) = listing["jobs"]
        assert (listing["claimedJobs"], first["name"], first["httpmethod"]) == (2, "home", "GET")
        assert "hunter2" not in first["headers"]["Authorization"]
        assert first["shouldExecuteAt"]
        path = f"/v1/jobs/{uuid.UUID(first['id'])}"
        api.get(path, status=404)
        api.run(first["id"])
        assert site.requests[0].headers["X-Note"] == "@ENV(HOME)"

        alert = {
            "alertStrategy": "http",
            "alertEndpoint": f"{site.url}/alert",
            "alertMethod": "POST",
        }
        api.call("PUT", path, job | alert | {"endpoint": f"{site.url}/down"}, status=202)
        api.run(first["id"])
        api.sandbox.wait(lambda: site.sent_to("/alert"))
    results = api.get(path)["jobResults"]
    assert [(r["succeeded"], r["lastStatusCode"]) for r in results] == [("error", 503), ("ok", 200)]
    assert (results[1]["lastMessage"], results[1]["jobId"]) == ("ok", first["id"])
    assert api.get("/v1/jobs")["jobs"][0]["alertStrategy"] == "http"
    api.call("PUT", "/v1/jobs/7", job, status=400)
    api.call("PUT", f"/v1/jobs/{uuid.uuid4()}", job, status=404)
    assert "limit" in api.get("/v1/jobs?limit=ten", status=400)["message"]
    instance = api.get("/v1/instance")
    assert (instance["dbConnected"], instance["claimedJobs"]) == (True, 2)
    assert api.get("/v1/status") == api.get("/v1/health") == "OK"
