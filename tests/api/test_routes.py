import gzip
import json
import re
import resource
import sys
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from runner.web.api.built_in import BUILT_IN
from runner_routes_mercury import MERCURY
from runner_routes_ruok import RUOK
from support import Sandbox, chain, process, shell
from support.api_client import READ_TOKEN, ApiClient
from support.postgres import Postgres
from support.web_server import WebServer

FLAKY = chain(
    "etl/load é",
    "echo first >> out.txt",
    shell("P2", "test -e mended", depends_process=["P1"]),
    description="Nightly load",
)
FLAKY_PATH = "etl%2Fload%20%C3%A9"
SLOW = chain("SLOW", process("WAIT", "wait", {"time": "1h"}))
ECHO = chain("ECHO", "echo @GV(name)")


def scheduled(id, cron, **keys):
    return chain(id, "true", triggers=[{"id": "schedule", "schedule_interval": cron}], **keys)


def samples(api):
    families = text_string_to_metric_families(api.get("/metrics", token=READ_TOKEN))
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_operating_chains_and_runs(api_on_any_store):
    api = api_on_any_store.serve(FLAKY, SLOW, ECHO)
    failed = api.run(FLAKY_PATH)
    assert [p["status"] for p in failed["processes"]] == ["success", "failed"]
    assert failed["processes"][1]["attempts"][0]["code"] == 1
    listing = api.get("chains?state=failed&history=5")
    assert (listing["total"], listing["counts"]["idle"]) == (1, 2)
    assert [run["id"] for run in listing["chains"][0]["recent"]] == [failed["id"]]
    assert [c["id"] for c in api.get("chains?search=NIGHTLY")["chains"]] == [FLAKY["id"]]
    assert [c["id"] for c in api.get("chains?offset=1&limit=1&state=")["chains"]] == ["SLOW"]
    assert api.get(f"chains/{FLAKY_PATH}")["document"] == FLAKY

    api.sandbox.write_file("mended", "")
    api.post(f"runs/{failed['id'][:8]}/resume")
    assert api.ended(failed["id"])["status"] == "success"
    assert api.sandbox.lines() == ["first"]
    api.post(f"runs/{failed['id']}/resume", status=409)

    slow, queued = (api.post("chains/SLOW/start")["id"] for _ in range(2))
    assert api.post("chains/SLOW/pause") == {"paused": True, "changed": True, "until": None}
    assert api.post("chains/SLOW/pause")["changed"] is False
    metrics = samples(api)
    assert metrics["runner_runs_running", "SLOW"] == metrics["runner_runs_queued", "SLOW"] == 1
    assert metrics["runner_chains", "paused"] == metrics["runner_nodes", "daemon", "serving"] == 1
    assert metrics["runner_runs_total", FLAKY["id"], "failed"] == 1
    assert ("runner_last_success_timestamp_seconds", FLAKY["id"]) in metrics
    assert ("runner_last_success_timestamp_seconds", "SLOW") not in metrics
    api.post("chains/SLOW/unpause")
    for run_id in (queued, slow):
        api.post(f"runs/{run_id}/kill")
        assert api.ended(run_id)["status"] == "killed"

    echoed = api.run("ECHO", custom_values={"name": "x; touch owned"})
    assert api.get(f"runs/{echoed['id']}/log") == "x; touch owned\n"
    first = api.get("runs?limit=3")
    rest = api.get(f"runs?limit=3&before={first['next']}")
    ids = [run["id"] for run in first["runs"] + rest["runs"]]
    assert (ids, rest["next"]) == ([echoed["id"], queued, slow, failed["id"]], None)
    assert [run["id"] for run in api.get("runs?status=killed&chain=SLOW")["runs"]] == ids[1:3]
    assert api.get("nodes")["groups"] == [{"name": "default", "workers": 1, "queued": 0}]
    assert api.get("chains/%00", status=400)
    assert api.get("runs?chain=%00", status=400)


def test_the_openapi_document_has_every_route(api):
    api.serve(api={"basePath": "/runnerty/"})
    documented = [
        (method.upper(), path, operation)
        for path, methods in api.openapi["paths"].items()
        for method, operation in methods.items()
    ]
    names = sorted(operation["operationId"] for *_, operation in documented)
    groups = *BUILT_IN, MERCURY, RUOK
    assert names == sorted({r.handler.__name__ for group in groups for r in group.routes})
    for method, path, operation in documented:
        in_path = [one["name"] for one in operation["parameters"] if one["in"] == "path"]
        assert in_path == re.findall(r"\{(\w+)}", path)
        if path != "/api/v1/events":
            answer = api.request(method, re.sub(r"\{\w+}", "0", path))
            assert answer.status in (200, 400, 404), (path, answer)
            assert "no such route" not in str(answer.body)
            assert answer.status != 200 or any(
                answer.headers.get("content-type", "text/plain").startswith(kind)
                for kind in operation["responses"]["200"]["content"]
            )
    references = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(api.openapi)))
    assert references == api.openapi["components"]["schemas"].keys()


def test_bad_requests_are_explained(api):
    api.serve(ECHO, api={"limit_req": "10kb"})
    start = "chains/ECHO/start"
    for method, path, body, status, expected in (
        ("GET", "chains/ECHOO", None, 404, "did you mean 'ECHO'"),
        ("GET", "chains?limit=-1", None, 400, "limit must be a whole number from 0 to 1000"),
        ("GET", "chains?offset=" + "9" * 5000, None, 400, "offset must be"),
        ("GET", "chains?limit=1&limit=2", None, 400, "more than once"),
        ("GET", "chains?monitors=perhaps", None, 400, "true or false"),
        ("GET", "chains?search=%ff", None, 400, "not UTF-8"),
        ("GET", "runs?status=ok", None, 400, "one of queued"),
        ("GET", "runs/abc/log/stream", None, 404, "no run"),
        ("GET", "forecast?from=soon", None, 400, "from: 'soon' is not an ISO"),
        ("GET", "forecast?from=2030-01-02&to=2030-01-01", None, 400, "ends before it starts"),
        ("GET", "chains/ECHO/blocked-days?to=9000-01-01", None, 400, "longer than"),
        ("POST", start, b"{nope", 400, "not valid JSON"),
        ("POST", start, b"[" * 500, 400, "nested more than"),
        ("POST", start, b'{"process": "\\ud800"}', 400, ""),
        ("POST", start, {"custom_value": {}}, 400, "'custom_value' was unexpected"),
        ("POST", start, {"custom_values": "a=1"}, 400, "custom_values: "),
        ("POST", start, {"process": "P9"}, 400, "unknown process"),
        ("POST", start, {"custom_values": {"a": "x" * 11_000}}, 413, "limit_req"),
        ("POST", "chains/ECHO/backfill", {"from": "2020-01-01"}, 400, '"to" is a required'),
        ("POST", "chains", [1], 400, '"id"'),
        ("POST", "prune", {"older_than": "7"}, 400, "needs a unit"),
        ("POST", "circuits/none/reset", None, 404, "unknown circuit"),
    ):
        assert expected in api.call(method, path, body, status)["error"]
    bomb = gzip.compress(b" " * 10**6)
    api.post(start, bomb, status=413, headers={"content-encoding": "gzip"})
    assert api.request("GET", start).headers["allow"] == "POST"
    assert api.request("GET", "nothing").status == 404
    assert api.sandbox.runs() == []
    as_curl_sends_it = {"content-type": "application/x-www-form-urlencoded"}
    run = api.post(start, b'\xef\xbb\xbf{"custom_values": {"name": 1}}', headers=as_curl_sends_it)
    assert api.ended(run["id"])["values"] == {"name": 1}
    assert "Traceback" not in api.daemon.log


def test_stored_chains(api):
    api.serve(ECHO)
    new, off = chain("a/b", "echo one"), chain("OFF", "true", disable=True)
    problem = api.post("chains", [off, chain("BAD", process("P", "shel"))], status=400)["problems"][
        0
    ]
    assert "unknown executor 'shel'" in problem["message"]
    assert api.get("stored") == {"stored": []}
    (warning,) = api.post("chains", [new | {"zebra": ""}, off], status=201)["warnings"]
    assert "zebra" in warning["message"]
    assert [one["id"] for one in api.get("stored")["stored"]] == ["a/b", "OFF"]
    api.post("chains", new, status=409)
    api.call("PUT", "chains/a%2Fb", {"processes": [shell("P1", "echo two")]})
    assert api.get(f"runs/{api.run('a%2Fb')['id']}/log") == "two\n"
    api.call("PUT", "chains/a%2Fb", ECHO, status=400)
    for method in ("PUT", "DELETE"):
        assert "plan.json" in api.call(method, "chains/ECHO", ECHO, status=409)["error"]
        api.call(method, "monitors/OFF", off, status=409)
    api.call("DELETE", "chains/a%2Fb")
    api.get("chains/a%2Fb", status=404)
    assert len(api.get("runs?chain=a%2Fb")["runs"]) == 1
    assert "processes" in api.get("schema/chain")["properties"]

    api.sandbox.write_file("plan.json", "{broken")
    assert "plan.json" in api.sandbox.wait(lambda: api.get("instance")["reload_problems"])[0]
    assert samples(api)["runner_reload_ok",] == 0


def test_no_secret_is_served(api):
    api.sandbox.env["DEPLOY_KEY"] = 'hunter2-é"key'
    leaky = chain("LEAKY", "printenv DEPLOY_KEY; echo @SECRET(DEPLOY_KEY) >&2; false")
    api.serve(leaky, api={"users": [{"user": "ann", "password": "LEAK"}]})
    call = {"url": "http://127.0.0.1:9", "headers": {"Authorization": "Bearer hunter2-header"}}
    off = chain("OFF", process("P", "http", call), disable=True)
    api.post("chains", off, status=201)
    with api.stream("events") as frames:
        run = api.run("LEAKY", custom_values={"id": api.sandbox.env["DEPLOY_KEY"]})
        served = [next(frame for frame in frames if frame.data.get("status") == "failed")]
    paths = [
        "stored",
        "runs",
        "chains?history=3",
        "chains/LEAKY",
        "instance",
        "/chains",
        "/api/jobs",
    ]
    served += [api.get(path) for path in (*paths, f"runs/{run['id']}", f"runs/{run['id']}/log")]
    served.append(api.get("chains/hunter2-%C3%A9%22key", status=404))
    assert "hunter2" not in json.dumps(served)
    assert run["chain"] == "LEAKY"

    masked = api.get("stored")["stored"][0]["document"]
    api.call("PUT", "chains/OFF", masked | {"name": "Renamed"})
    (row,) = api.sandbox.query("SELECT document FROM stored_chains")
    assert json.loads(row["document"]) == off | {"name": "Renamed"}


def test_forecast_blocked_days_and_backfill(api):
    holiday = "BEGIN:VEVENT\nUID:1\nSUMMARY:Founding day\nDTSTART;VALUE=DATE:20200102\nEND:VEVENT"
    api.sandbox.write_file("off.ics", f"BEGIN:VCALENDAR\nVERSION:2.0\n{holiday}\nEND:VCALENDAR\n")
    api.serve(
        scheduled("TOKYO", "30 0 1-3 1 *", timezone="Asia/Tokyo", calendars={"disable": "off"}),
        scheduled("LIMA", "0 23 1-3 1 *", timezone="America/Lima"),
        scheduled("BUSY", "* * * 30 6 *"),
        calendars={"off": "off.ics"},
    )
    days = "from=2020-01-01&to=2020-01-03"
    assert [(f["at"], f["runs"]) for f in api.get(f"forecast?{days}")["firings"]] == [
        ("2020-01-01T00:30:00+09:00", True),
        ("2020-01-02T00:30:00+09:00", False),
        ("2020-01-01T23:00:00-05:00", True),
        ("2020-01-02T23:00:00-05:00", True),
    ]
    assert len(api.get("forecast?chain=LIMA")["firings"]) == 10
    flood = api.get("forecast?chain=BUSY&from=2020-01-01&to=2090-01-01")
    assert (len(flood["firings"]), flood["truncated"]) == (10_000, True)
    (day,) = api.get(f"chains/TOKYO/blocked-days?{days}")["days"]
    assert day["date"] == "2020-01-02"
    assert "Founding day" in day["reason"]
    done = api.post("chains/TOKYO/backfill", {"from": "2020-01-01", "to": "2020-01-04"})
    assert (done["queued"], done["blocked"]) == (2, 1)


def test_monitors_and_circuits(api):
    with WebServer() as site:
        site.routes["/down"] = 500, "broken"
        circuits = {"site": {"max_failure_count": 0}}
        api.serve(config={"circuits": circuits})
        yearly = {"schedule": "0 0 29 2 *"}
        up = {"id": "up", "endpoint": f"{site.url}/up", **yearly}
        down = {"id": "down", "endpoint": f"{site.url}/down", "circuit": "site", **yearly}
        api.post("monitors", [up, down], status=201)
        assert api.get("monitors")["counts"]["unknown"] == 2
        for name in ("up", "up", "down"):
            api.run(name)
    listed = api.get("monitors")["monitors"]
    assert [(m["id"], m["uptime"], m["code"]) for m in listed] == [("down", 0, 500), ("up", 1, 200)]
    assert api.get("monitors/up")["document"] == up
    assert [check["ok"] for check in api.get("monitors/up/checks?offset=1")["checks"]] == [True]
    assert [run["chain"] for run in api.get("runs")["runs"]] == ["down"]
    assert len(api.get("runs?quiet=true")["runs"]) == 3
    assert api.get("chains?monitors=false")["total"] == 0
    metrics = samples(api)
    assert (metrics["runner_monitor_up", "up"], metrics["runner_monitor_up", "down"]) == (1, 0)
    assert metrics["runner_monitor_uptime_ratio", "up"] == 1
    assert metrics["runner_monitor_latency_seconds", "up"] == listed[1]["latency_ms"] / 1000
    assert metrics["runner_circuit_state", "site"] == 0
    assert [c["state"] for c in api.get("circuits")["circuits"]] == ["open"]
    api.post("circuits/site/reset")
    assert samples(api)["runner_circuit_state", "site"] == 2
    api.call("PUT", "monitors/up", up | {"name": "Home page"})
    api.call("DELETE", "monitors/down")
    assert [m["name"] for m in api.get("monitors")["monitors"]] == ["Home page"]


def test_health_follows_the_store(postgres_binaries, tmp_path):
    with (
        closing(Postgres(postgres_binaries)) as server,
        closing(Sandbox(tmp_path, server.url())) as sandbox,
    ):
        sandbox.run("migrate")
        api = ApiClient(sandbox).serve(ECHO)
        assert api.get("/health", token=None) == {"status": "ok"}
        server.stop()
        assert api.get("/health", token=None, status=503) == {
            "error": "the store is down, full or locked"
        }
        api.get("runs", status=503)
        assert api.get("/v1/instance")["dbConnected"] is False
        server.start()
        sandbox.wait(lambda: api.request("GET", "/health", token=None).status == 200)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_health_tells_of_a_store_that_cannot_be_written(api):
    pid = api.serve(ECHO).daemon.process.pid
    unlimited = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (8192, unlimited[1]))
    api.post("chains/ECHO/start", status=503)
    api.get("/health", status=503)
    assert api.get("runs")["runs"] == []
    resource.prlimit(pid, resource.RLIMIT_FSIZE, unlimited)
    assert api.get("/health") == {"status": "ok"}
