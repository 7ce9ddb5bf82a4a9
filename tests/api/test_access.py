import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from runner.servers.errors import RefusalError
from runner.web.throttle import WINDOW_SECONDS, Throttle
from support import chain
from support.api_client import FULL_TOKEN, READ_TOKEN

JOB = chain("JOB", "echo ran >> out.txt")
ANN = {"user": "ann", "password": "correct horse"}
BROWSER = {"user-agent": "Mozilla/5.0"}


def operations(api):
    for path, methods in api.openapi["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), re.sub(r"\{\w+}", "JOB", path), operation


def reload(api, /, *chains, **keys):
    count = api.daemon.log.count("reloaded:") + 1
    api.write(*chains, **keys)
    api.daemon.wait_for_log("reloaded:", count)


def test_only_health_the_login_and_the_shell_answer_without_a_token(api):
    api.serve(JOB)
    open_ones = set()
    for method, path, operation in operations(api):
        if not operation["security"]:
            open_ones.add((method, path))
            continue
        for token in (None, "wrong", FULL_TOKEN[:-1], "é.é.é"):
            api.call(method, path, status=401, token=token)
        if method != "GET":
            api.call(method, path, status=403, token=READ_TOKEN)
    logins = {("GET", "/api/v1/login"), ("POST", "/api/v1/login"), ("POST", "/auth")}
    oidc = "/api/v1/login/oidc"
    logins |= {("GET", oidc), ("POST", f"{oidc}/begin"), ("POST", f"{oidc}/finish")}
    assert open_ones == logins | {("GET", "/health")}
    assert api.get("/health", token=None) == {"status": "ok"}
    assert api.request("GET", "/nowhere", token=None).status == 401
    assert api.request("GET", f"chains?token={FULL_TOKEN}", token=None).status == 401
    assert api.get("instance", token=READ_TOKEN)["access"] == "read"
    assert api.sandbox.runs() == []


def linked_token(sandbox, *options):
    printed = sandbox.run("link", *options).stdout
    return re.fullmatch(rf"http://localhost:{sandbox.port}/#token=(\S{{40,}})\n", printed)[1]


def test_the_link_is_printed_only_to_a_terminal(api):
    api.write(JOB)
    sandbox, (screen, terminal) = api.sandbox, os.openpty()
    options = {"cwd": sandbox.path, "env": sandbox.environment(), "stdout": terminal}
    with subprocess.Popen([sandbox.command], **options) as daemon, open(screen, "rb") as lines:
        os.close(terminal)
        try:
            shown = next(line for line in lines if b"web UI" in line)
        finally:
            daemon.terminate()
    token = linked_token(sandbox)
    assert token in shown.decode()
    log = sandbox.start().log
    assert "`runner link`" in log
    assert token not in log


def test_the_generated_token_lasts_until_it_is_renewed_or_there_are_users(api_on_any_store):
    api = api_on_any_store.serve(JOB)
    sandbox, old = api.sandbox, linked_token(api.sandbox)
    with api.stream("events", token=old) as frames:
        token = linked_token(sandbox, "--renew")
        api.get("instance", token=old, status=401)
        assert {frame.event for frame in frames} <= {"changed"}  # it ends
    assert api.get("login", token=None) == {"users": False}
    api.post("login", {"user": "", "password": ""}, status=401, token=None)
    api.daemon.stop()
    api.daemon = sandbox.start()
    assert api.get("instance", token=token)["access"] == "full"
    reload(api, JOB, api={"users": [ANN]})
    api.get("instance", token=token, status=401)
    assert api.get("login", token=None) == {"users": True}
    assert sandbox.run("link").stdout == f"http://localhost:{sandbox.port}\n"


def test_logins(api):
    hashed = api.sandbox.run("hash-password", stdin="pässword\r\n").stdout.strip()
    bob = {"user": "bob", "password": hashed, "access": "read"}
    api.serve(JOB, api={"users": [ANN, bob], "secret": "a public sample secret, long enough"})
    assert "#token" not in api.daemon.log

    ann = api.post("login", ANN, token=None)["token"]
    bobs = api.post("login", {"user": "bob", "password": "pässword"}, token=None)["token"]
    assert [api.get("instance", token=one)["access"] for one in (ann, bobs)] == ["full", "read"]
    for user, password in (("bob", hashed), ("bob", ANN["password"]), ("eve", ANN["password"])):
        api.post("login", {"user": user, "password": password}, status=401, token=None)
    api.post("login", {"user": "ann"}, status=400, token=None)
    api.post("login", {"user": "ann", "password": "x" * 20_000}, status=413, token=None)

    claims = {"sub": "ann", "exp": 2**32}
    for forged in (
        jwt.encode(claims, "a public sample secret, long enough"),
        jwt.encode(claims, None, "none"),
        ann.rpartition(".")[0] + "." + bobs.rpartition(".")[2],
    ):
        api.get("instance", token=forged, status=401)

    def guess(number):
        return api.request("POST", "login", {"user": "ann", "password": str(number)}, token=None)

    with ThreadPoolExecutor(12) as pool:
        statuses = sorted(answer.status for answer in pool.map(guess, range(12)))
    assert statuses == [401] * 5 + [429] * 7
    refused = api.request("POST", "/auth", ANN, token=None)
    assert (refused.status, int(refused.headers["retry-after"]) > 0) == (429, True)
    assert api.get("instance", token=ann)

    users = [{**ANN, "password": "another one"}, bob]
    settings = {"users": users, "secret": "a public sample secret, long enough"}
    with api.stream("events", token=ann) as frames:
        reload(api, JOB, api=settings | {"token_lifetime": "1s"})
        assert {frame.event for frame in frames} <= {"changed"}
    api.get("instance", token=ann, status=401)
    assert api.get("instance", token=bobs)
    brief = api.post("login", {"user": "bob", "password": "pässword"}, token=None)["token"]
    api.sandbox.wait(lambda: api.request("GET", "instance", token=brief).status == 401)


def test_the_throttle_counts_failures_only_and_forgets():
    now = 0
    throttle = Throttle(lambda: now)
    for _ in range(100):
        throttle.attempt("here", "ann")()
    for number in range(30):
        throttle.attempt("here", f"user {number}")
        throttle.attempt(f"address {number}", "bob")
    for address, user in ("here", "ann"), ("elsewhere", "bob"):
        with pytest.raises(RefusalError, match="try again in 60 s"):
            throttle.attempt(address, user)
    throttle.attempt("elsewhere", "ann")
    now = WINDOW_SECONDS
    throttle.attempt("here", "bob")


def test_pages_of_other_sites_are_refused_unless_cors_names_them(api):
    api.serve(JOB, public_url="https://jobs.example")
    friend, preflight = (
        {"origin": "https://friend.example"},
        {"access-control-request-method": "POST"},
    )
    for headers in (
        friend,
        {"sec-fetch-site": "cross-site"},
        BROWSER | {"host": "rebound.example"},
    ):
        api.post("chains/JOB/start", headers=headers, status=403)
        api.post("login", ANN, headers=headers, status=403)
    asked = api.request("OPTIONS", "chains/JOB/start", headers=friend | preflight, token=None)
    assert (asked.status, asked.headers.get("access-control-allow-origin")) == (403, None)
    assert api.sandbox.runs() == []
    assert api.get("chains", headers=BROWSER | {"sec-fetch-site": "same-origin"})
    assert api.get("chains", headers=BROWSER | {"host": "jobs.example"})
    followed_link = api.request("GET", "/", headers={"sec-fetch-site": "cross-site"}, token=None)
    assert followed_link.status == 200

    reload(api, JOB, api={"cors": {"origin": friend["origin"]}})
    preflight["access-control-request-headers"] = "authorization"
    for method, more in ("OPTIONS", preflight), ("POST", {"sec-fetch-site": "cross-site"}):
        answer = api.request(method, "chains/JOB/start", headers=friend | more)
        assert answer.status == 200
        assert answer.headers["access-control-allow-origin"] == friend["origin"]
    api.get("chains", headers=friend, token=None, status=401)
    api.get("chains", headers={"origin": "https://foe.example"}, status=403)


def test_static_files(api):
    api.serve()
    page = api.request("GET", "/", token=None)
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert "default-src 'self'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert page.headers["x-frame-options"] == "DENY"
    assert page.headers["x-content-type-options"] == "nosniff"
    assert page.headers["cache-control"] == "no-cache"
    assert api.request("GET", "/", headers={"if-none-match": page.headers["etag"]}).status == 304
    script = api.request("GET", "/" + re.search(r'src="(ui/[^"]+)"', page.body)[1], token=None)
    assert script.headers["content-type"].startswith("text/javascript")
    for path in ("/ui/../errors.py", "/ui/..%2F..%2F..%2Fpyproject.toml", "/ui/core", "/ui/no.js"):
        assert api.request("GET", path, token=None).status == 404


def test_mistakes_in_the_settings_show_at_load(api):
    users = [
        ANN,
        ANN,
        {"user": "b", "password": "scrypt:15:8:3:ab"},
        {**ANN, "user": "c", "acess": "read"},
    ]
    users.append({"user": "d", "password": "$2b$12$" + "a" * 53})
    api.write(api={"users": users, "token_lifetime": 0, "tokens": [{"token": "abc"}]})
    done = api.sandbox.run("validate", code=2)
    for expected in (
        "have the name 'ann'",
        "this password hash is damaged",
        "did you mean 'access'",
        "cannot check this kind of hash",
        "would expire at once",
        "can be guessed",
    ):
        assert expected in done.stdout + done.stderr
    assert "empty" in api.sandbox.run("hash-password", stdin="\n", code=2).stderr
