"""Access levels and scopes by chain, on every route of the table."""

import json
import re

import pytest

from runner.web.api.built_in import BUILT_IN
from support.api_client import FULL_TOKEN, TOKENS
from support.building import chain

LEVELS = ("read", "operate", "full")
HIDDEN = "classified"
"""It is in every name and every output of the chains that the limited callers may not see."""
OPERATING = "start|kill|resume|rerun|pause|unpause|backfill|drop-backlog|reset|approve|reject"
"""How the paths under /api/v1 end that `operate` may post to. All other changes need `full`."""


def token(level, limited=False):
    return f"{level}-{'limited' if limited else 'anywhere'}-0123456789abcdef"


CALLERS = [
    {"name": f"{level} {limited}", "token": token(level, limited), "access": level}
    | ({"chains": ["etl/*"]} if limited else {})
    for level in LEVELS
    for limited in (False, True)
]


def team(name):
    """A chain that leaves something in every listing: items, a pool, a circuit, an approval."""
    loop = {"id": "each", "for_each": [name], "run": f"echo {name}", "circuit": f"c-{name}"}
    holder = {"id": "hold", "run": f"echo {name}; sleep 600", "pools": ["p-@GV(CHAIN_ID)"]}
    asking = {"id": "ask", "exec": {"id": "approval", "message": name}}
    triggers = [{"id": "schedule", "schedule_interval": "0 0 29 2 *"}]
    return chain(
        name, loop, holder | {"depends_process": "each"}, asking, triggers=triggers, zebra=1
    )


@pytest.fixture
def shared(api_on_any_store):
    api, names = api_on_any_store, ("etl/load", f"{HIDDEN}-job")
    circuits = {f"c-{name}": {} for name in names}
    api.serve(*map(team, names), api={"tokens": TOKENS + CALLERS}, config={"circuits": circuits})
    api.post("chains", chain(f"{HIDDEN}-off", "true", disable=True), status=201)
    monitor = {"id": f"{HIDDEN}-site", "endpoint": "http://127.0.0.1:1/", "schedule": "0 0 29 2 *"}
    api.post("monitors", monitor, status=201)
    api.run(monitor["id"])
    api.own, api.other = (api.post(f"chains/{n.replace('/', '%2F')}/start")["id"] for n in names)
    api.sandbox.wait(lambda: len(api.get("pools")["pools"]) == api.get("approvals")["total"] == 2)
    return api


def closed_routes(api):
    for path, methods in api.openapi["paths"].items():
        for method, operation in methods.items():
            if operation["security"]:
                yield method.upper(), path, operation


def test_every_built_in_route_states_its_rule():
    for group in BUILT_IN:
        for route in group.routes:
            assert route.is_open or route.access, f"{route.method} {route.path} names no access"
            if group.prefix == "/api/v1" and not route.is_open:
                operates = route.method == "POST" and re.search(f"/({OPERATING})$", route.path)
                wanted = "read" if route.method == "GET" else "operate" if operates else "full"
                assert route.access == wanted, f"{route.method} {route.path}"


def test_every_route_with_each_kind_of_caller(shared):
    api, before = shared, shared.sandbox.statuses()
    for method, template, operation in closed_routes(api):
        path = re.sub(r"\{\w+}", "nothing", template)
        for level, limited in ((level, limited) for level in LEVELS for limited in (False, True)):
            is_refused = LEVELS.index(level) < LEVELS.index(operation["x-access"])
            is_refused |= limited and not operation["x-scoped"]
            if is_refused or not template.endswith("/events"):
                # A body that no route takes, so that a caller who may changes nothing.
                answer = api.request(method, path, b"]", token=token(level, limited))
                is_outside = "outside the chains" in str(answer.body)
                is_forbidden = answer.status == 403 and not is_outside
                assert is_forbidden == is_refused, (method, template, level, limited, answer)

        if template.endswith("/events"):
            continue
        ids = [api.other, api.other[:6]] if "/runs/" in template else [f"{HIDDEN}-job"]
        ids += [f"{HIDDEN}-site", f"{HIDDEN}-off", f"c-{HIDDEN}-job", f"{HIDDEN}-jo"]
        for one in ids if "{" in template else [""]:
            path = re.sub(r"\{\w+}", one, template.replace("{uid}", f"{one}_main"))
            body = (
                {"chainId": f"{HIDDEN}-job", "processId": "hold"} if "/process/" in path else None
            )
            answer = api.request(method, path, body, token=token("full", limited=True))
            shown = json.dumps(answer.body).replace(one or f"'{HIDDEN}-job'", "")
            assert HIDDEN not in shown, (method, path, answer)
            assert api.other not in shown, (method, path, answer)
            assert not one or answer.status >= 400 or answer.body == [], (method, path, answer)
    assert api.sandbox.statuses() == before
    assert not api.get(f"chains/{HIDDEN}-job")["paused"]

    limited = {"token": token("operate", limited=True)}
    for query in (f"chain={HIDDEN}-job", f"parent={api.other}", f"before={api.other}"):
        api.get(f"runs?{query}", status=404, **limited)
    api.get(f"forecast?chain={HIDDEN}-job", status=404, **limited)
    api.post("pause", {"chains": [f"{HIDDEN}-job"]}, status=404, **limited)
    assert api.post("pause", {"all": True}, **limited)["changed"] == ["etl/load"]
    assert api.get(f"logs?grep={HIDDEN}") != api.get("logs?grep=absent")
    assert HIDDEN not in str(api.get(f"logs?grep={HIDDEN}", **limited))
    for path in (f"audit?chain={HIDDEN}-off", f"audit?run={api.other}", "chains/etl%2Fload/why"):
        answer = api.request("GET", path, **limited)
        assert answer.status == 404 or HIDDEN not in str(answer.body), (path, answer)
    listed = api.get("runs?quiet=true", **limited)["runs"]
    assert [run["chain"] for run in listed] == ["etl/load/each", "etl/load"]
    assert api.get(f"runs/{listed[0]['id']}/log", **limited) == "etl/load\n"
    assert 'chain="etl/load"' in api.get("/metrics", **limited)
    assert [job["name"] for job in api.get("/api/jobs", **limited)["jobs"]] == ["etl/load"]
    with api.stream("events", **limited) as frames:
        api.ended(api.post(f"runs/{api.other}/kill")["id"])
        api.post(f"runs/{api.own}/kill", **limited)
        assert next(one for one in frames if one.event != "changed").data["chain"] == "etl/load"

    editor = {"token": token("full", limited=True)}
    api.post("chains", chain("etl/new", "true"), status=201, **editor)
    api.post("chains", chain("other", "true"), status=403, **editor)
    assert len(api.get("chains", token=FULL_TOKEN)["chains"]) == 4


def test_a_user_has_a_name_groups_and_rights_that_follow_the_config(api):
    ann = {"user": "ann", "password": "correct horse", "access": "operate", "groups": "finance"}
    api.serve(chain("A", "true"), chain("B", "true"), api={"users": [ann]})
    login = {"token": api.post("login", {"user": "ann", "password": ann["password"]})["token"]}
    me = api.get("instance", **login)
    assert [me[key] for key in ("user", "groups", "scope")] == ["ann", ["finance"], None]
    with api.stream("events", **login) as frames:
        api.write(
            chain("A", "true"), chain("B", "true"), api={"users": [ann | {"chains": ["B", "[A]"]}]}
        )
        assert {frame.event for frame in frames} <= {"changed"}  # it ends
    assert [one["id"] for one in api.get("chains", **login)["chains"]] == ["B"]


def test_a_pattern_that_fits_no_chain_is_warned_of(api):
    limited = {"token": token("read"), "chains": ["fin/*", "fni/*", "off"]}
    api.write(
        chain("fin/pay", "true"), chain("off", "true", disable=True), api={"tokens": [limited]}
    )
    (warning,) = api.sandbox.run("validate").stderr.splitlines()
    assert (
        "tokens[0].chains: 'fni/*' fits no chain or monitor: is it meant for 'fin/pay'?" in warning
    )
    assert api.sandbox.run("validate", "--no-secrets", "--strict").stderr == ""
    api.sandbox.run("add", "fni/x", "--command", "true")
    assert api.sandbox.run("validate").stderr == ""
