"""Routes from other packages, through the installed command."""

import re
import textwrap
import tomllib
from pathlib import Path

from support import chain, process
from support.api_client import FULL_TOKEN, READ_TOKEN

PAGE = Path(__file__).parents[2] / "docs/reference/extending/route-plugins.md"
PREAMBLE = "import asyncio, os, sys\nfrom runner.sdk import *\nfrom runner.sdk.api import *\n"


def install_routes(sandbox, name, source):
    """The source defines `GROUPS`."""
    hook = "\n@hookimpl\ndef runner_routes():\n    return GROUPS\n"
    sandbox.install(f"routes_{name}", PREAMBLE + textwrap.dedent(source) + hook)


def test_the_manuals_example_completes_parked_attempts(api_on_any_store):
    api, sandbox = api_on_any_store, api_on_any_store.sandbox
    example, metadata = re.findall(
        r"^```(?:python|toml)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE
    )
    points = tomllib.loads(metadata)["project"]["entry-points"]["runner"]
    assert set(points.values()) == {"approvals"}
    sandbox.install("approvals", example, *points.keys() - {"approvals"})
    sandbox.env["APPROVAL_KEY"] = "sesame"
    api.serve(chain("DEPLOY", process("ASK", "approval", {})))

    def parked():
        run_id = api.post("chains/DEPLOY/start")["id"]
        sandbox.wait(
            lambda: sandbox.query("SELECT 1 FROM attempts WHERE due_at > 1e11 AND ended_at IS NULL")
        )
        return run_id, sandbox.wait(lambda: re.search(rf"/approvals/{run_id}\S+", api.daemon.log))[
            0
        ]

    run_id, link = parked()
    (asking,) = api.get(f"runs/{run_id}")["processes"]
    assert (asking["status"], asking["attempts"][0]["status"]) == ("running", "running")
    assert [group["queued"] for group in api.get("nodes")["groups"]] == [0]
    wrong = api.post(f"{link}0", {"approved": True}, token=None, status=403)
    assert wrong == {"error": "the signature is wrong"}
    api.post(link, {"approved": "yes"}, token=None, status=400)
    api.post(link, {"approved": True, "note": "x" * 20_000}, token=None, status=413)
    assert api.post(link, {"approved": True}, token=None) == {"recorded": True}
    api.post(link, {"approved": False}, token=None, status=409)
    assert api.ended(run_id)["status"] == "success"

    run_id, link = parked()
    api.post(link, {"approved": False}, token=None)
    assert api.ended(run_id)["processes"][0]["error"] == "rejected"


def test_an_answer_may_come_before_the_attempt_parks(api):
    api.sandbox.install(
        "callbacks",
        PREAMBLE
        + textwrap.dedent("""
        class Remote(Executor):
            type, schema = "remote", schema.record({})

            async def run(self, attempt):
                attempt.log.info("marker=%s", attempt.marker)
                while not os.path.exists("park"):
                    await asyncio.sleep(0.02)
                return Parked()

        GROUP = RouteGroup("Callbacks", "/done")

        @GROUP.route("POST /{marker}", "Done", body=schema.mapping(), status=202)
        async def done(call):
            await call.admin.complete(call.path["marker"], Result(summary=call.body["by"]))
            return {}

        runner_executors = hookimpl(lambda: [Remote])
        runner_routes = hookimpl(lambda: [GROUP])
        """),
    )
    api.serve(chain("JOB", process("P", "remote", {})))
    run_id = api.post("chains/JOB/start")["id"]
    marker = api.sandbox.wait(lambda: re.search(r"marker=(\S+)\n", api.daemon.log))[1]
    for unknown in ("nothing", f"{run_id}.99", "000000000000.1"):
        api.post(f"/done/{unknown}", {"by": "nobody"}, status=404)
    api.post(f"/done/{marker}", {"by": "first"}, status=202)
    api.post(f"/done/{marker}", {"by": "second"}, status=409)
    assert api.get(f"runs/{run_id}")["status"] == "running"
    api.sandbox.write_file("park", "")
    run = api.ended(run_id)
    assert (run["status"], run["processes"][0]["attempts"][0]["summary"]) == ("success", "first")


def test_a_plugins_routes_are_guarded_masked_and_documented(api):
    install_routes(
        api.sandbox,
        "desk",
        """
        DESK = RouteGroup("Desk", "/desk", lambda status, text: {"message": f"{status} {text}"})
        GROUPS = [DESK]

        @DESK.route("POST /echo/{as}", "Echo", query={"n": schema.integer()}, body=schema.mapping())
        async def list_chains(call):
            text = call.raw_body.decode()
            seen = {"body": call.body, **call.query, "token": call.headers.get("authorization")}
            bodies = {"text": text, "bytes": call.raw_body, "json": seen, "nothing": None}
            if call.path["as"] == "data":
                return seen | {"has": sorted(vars(call))}
            return Reply(201, bodies[call.path["as"]], {"x-desk": "yes"})

        @DESK.route("POST /start/{chain}", "Start", body=schema.mapping())
        async def start(call):
            return {"run": await call.admin.start(call.path["chain"], call.body)}

        @DESK.route("GET /runs/{id}", "Show", answer=schema.mapping(title="Run"))
        async def show(call):
            return await call.admin.run(call.path["id"])

        @DESK.route("DELETE /runs/{id}", "Kill")
        async def kill(call):
            return await call.admin.kill(call.path["id"])
        """,
    )
    api.serve(chain("SLOW", process("WAIT", "wait", {"time": "1h"})), api={"limit_req": "1kb"})
    assert api.post("/desk/echo/data", token=None, status=401)["message"].startswith("401 ")
    api.post(f"/desk/echo/data?token={FULL_TOKEN}", token=None, status=401)
    api.post("/desk/echo/data", token=READ_TOKEN, status=403)
    api.post("/desk/echo/data", {"text": "x" * 2000}, status=413)
    api.post("/desk/echo/data?n=many", status=400)

    leak, masked = {"text": FULL_TOKEN}, {"body": {"text": "***"}, "n": 3, "token": None}
    fields = ["address", "admin", "body", "headers", "path", "query", "raw_body"]
    assert api.post("/desk/echo/data?n=3", leak) == masked | {"has": fields}
    as_sent = '{"text": "***"}'
    for kind, body in ("json", masked), ("text", as_sent), ("bytes", as_sent), ("nothing", ""):
        answer = api.request("POST", f"/desk/echo/{kind}?n=3", leak)
        assert (answer.status, answer.body, answer.headers["x-desk"]) == (201, body, "yes")

    run_id = api.post("/desk/start/SLOW", {"day": "monday"})["run"]["id"]
    assert api.get(f"runs/{run_id}")["values"] == {"day": "monday"}
    api.call("DELETE", f"/desk/runs/{run_id}")
    assert api.ended(run_id)["status"] == "killed"
    assert api.get(f"/desk/runs/{run_id}", token=READ_TOKEN) == api.get("runs")["runs"][0]
    assert "did you mean 'SLOW'" in api.post("/desk/start/SLOV", status=404)["message"]

    echo = api.openapi["paths"]["/desk/echo/{as}"]["post"]
    assert (echo["tags"], echo["operationId"]) == (["Desk"], "list_chains_2")
    assert "scheduled_at" in api.openapi["components"]["schemas"]["Run"]["properties"]


def test_a_plugin_cannot_take_a_route_that_exists(api):
    claiming = """
        GROUPS = [RouteGroup(__name__, "/")]

        async def claim(call):
            return __name__

        for path in ("/health", "/api/v1/runs/all", "/ui/index.html", "/shared", "/{any}/v1/nodes"):
            GROUPS[0].route(f"GET {path}", "Claim", is_open=True)(claim)
        """
    install_routes(api.sandbox, "one", claiming)
    install_routes(api.sandbox, "two", claiming)
    api.serve()
    assert api.get("/health") == {"status": "ok"}
    api.get("runs/all", token=None, status=401)
    api.get("nodes", token=None, status=401)
    assert api.request("GET", "/ui/v1/nodes").status == 404
    assert "<html" in api.get("/ui/index.html")
    first = api.get("/shared")
    assert api.get("/other/v1/nodes") == first
    (second,) = {"routes_one", "routes_two"} - {first}
    for warning in (
        f"GET /health of the plugin routes '{first}' is not served: GET /health of runner comes",
        f"GET /api/v1/runs/all of the plugin routes '{first}' is not served",
        f"GET /ui/index.html of the plugin routes '{first}' is not served: the web UI",
        f"'{first}' shares paths with GET /api/v1/nodes of runner",
        f"'{second}' is not served: GET /shared of the plugin routes '{first}' comes first",
    ):
        api.daemon.wait_for_log(warning)
    assert "/api/v1/runs/all" not in api.openapi["paths"]


def test_a_broken_plugin_stops_nothing_else(api):
    install_routes(api.sandbox, "unimportable", "raise RuntimeError('no licence')")
    install_routes(api.sandbox, "misspelt", "RouteGroup('M', '/').route('FETCH /m', 'M')")
    install_routes(
        api.sandbox,
        "faulty",
        """
        FAULTY = RouteGroup("Faulty", "/faulty")
        MUTE = RouteGroup("Mute", "/mute", lambda status, text: 1 / 0)
        ODD = RouteGroup("Odd", "/odd")
        GROUPS = ["no group", ODD, FAULTY, MUTE]

        @ODD.route("GET /{how}", "Fail", answer={"default": object()})
        @MUTE.route("GET /{how}", "Fail")
        @FAULTY.route("GET /{how}", "Fail")
        async def fail(call):
            if call.path["how"] == "unsendable":
                return object()
            errors = {"cancel": asyncio.CancelledError, "exit": SystemExit, "busy": ConflictError}
            raise errors.get(call.path["how"], KeyError)("inner detail")
        """,
    )
    api.serve(chain("JOB", "true"))
    for how in ("cancel", "exit", "raise", "unsendable"):
        answer = api.get(f"/faulty/{how}", status=500)
        assert answer == {"error": "runner failed to answer: see its log"}
    assert api.get("/mute/busy", status=409) == {"error": "inner detail"}
    assert api.request("GET", "/odd/any").status == 404
    api.daemon.wait_for_log("GET /faulty/{how} of the plugin routes 'Faulty' failed to answer", 4)
    for warning in (
        "routes_unimportable failed to load: RuntimeError: no licence",
        "routes_misspelt failed to load: ValueError: 'FETCH /m' must be one of",
        "the plugin routes 'no group' are not served",
        "the plugin routes 'Odd' are not served",
    ):
        api.daemon.wait_for_log(warning)
    assert api.run("JOB")["status"] == "success"
    assert api.get("/api/jobs")["total"] == 1
    assert api.daemon.stop() == 0


def test_a_routes_parameters_and_replies_are_held_to_what_it_declares(api):
    install_routes(
        api.sandbox,
        "strict",
        """
        GROUPS = [RouteGroup("Strict", "/strict")]

        @GROUPS[0].route("GET /", "Moves", query={"to": schema.text(pattern="^[a-z]+$")})
        async def move(call):
            where = {"secret": os.environ["KEY"], "lines": "a\\nb"}[call.query["to"]]
            return Reply(302, where, {"location": f"/{where}", "content-length": str(len(where))})
        """,
    )
    api.sandbox.env["KEY"] = "open-sesame"
    api.serve(chain("MAIN", "echo @SECRET(KEY)"))
    answers = {to: api.request("GET", f"/strict?to={to}") for to in ("secret", "lines", "../ETC")}
    assert [answer.status for answer in answers.values()] == [302, 500, 400]
    assert (answers["secret"].body, answers["secret"].headers["location"]) == ("***", "/***")
    assert ("routes", "Strict") in [(o["kind"], o["type"]) for o in api.sandbox.json("plugins")]
