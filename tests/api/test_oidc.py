"""Signing in by OpenID Connect, at a provider that can be made to misbehave."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from runner.servers.errors import RefusalError
from runner.web.oidc import actor_of
from support import chain
from support.prefix_proxy import PrefixProxy

SECRET = "the client's secret+/%, long enough to sign with"
ROLES = {
    "staff": {},
    "etl": {"access": "operate", "chains": "etl/*", "groups": "data"},
    "bi": {"access": "operate", "chains": ["bi/*"], "groups": ["finance"]},
    "admins": {"access": "full"},
}


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class Provider(ThreadingHTTPServer):
    """Unlike the real one in the browser tests, it checks PKCE and issues any token."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.key = f"http://127.0.0.1:{self.server_port}", new_key()
        self.grants, self.user_info = {}, {}

    def grant(self, url, key=None, algorithm="ES256", **changes):
        """Let the browser that was sent to `url` in. Returns what it comes back with."""
        asked, now = dict(parse_qsl(urlsplit(url).query)), int(time.time())
        claims = {"iss": self.url, "aud": "runner", "sub": "7", "iat": now, "exp": now + 60}
        claims |= {"nonce": asked["nonce"], "email": "a@example.org", "groups": ["etl"]} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else key or self.key
        code = f"code-{time.monotonic_ns()}"
        self.grants[code] = asked, jwt.encode(claims, key, algorithm, {"kid": "k"})
        return {"code": code, "state": asked["state"]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, key = self.server.url, self.server.key.public_key()
        names = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
        answers = {
            "/jwks_uri": {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key, True) | {"kid": "k"}]},
            "/userinfo_endpoint": self.server.user_info,
        }
        self.answer(answers.get(self.path, {"issuer": url, **{n: f"{url}/{n}" for n in names}}))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        asked, token = self.server.grants.pop(form["code"], ({}, None))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        client = base64.b64decode(self.headers["authorization"].split()[1]).decode()
        is_sound = (
            asked.get("code_challenge") == base64.urlsafe_b64encode(digest).decode().rstrip("=")
            and asked["redirect_uri"] == form["redirect_uri"]
            and parse_qsl(client.replace(":", "=")) == [("runner", SECRET)]
        )
        tokens = {"id_token": token, "access_token": "at"}
        self.answer(tokens if is_sound else {"error": "invalid_grant"}, 200 if is_sound else 400)

    def answer(self, data, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def settings_of(provider, **keys):
    oidc = {"issuer": provider.url, "client_id": "runner", "client_secret": SECRET, "roles": ROLES}
    return {"oidc": oidc | keys, "users": [{"user": "root@example.org", "password": "sesame"}]}


def begin(api, **keys):
    page = {"returns_to": f"http://127.0.0.1:{api.sandbox.port}/"}
    return page | api.post("login/oidc/begin", page | keys.pop("body", {}), token=None, **keys)


def finish(api, begun, returned, status=200):
    body = {"returns_to": begun["returns_to"], "flow": begun["flow"], **returned}
    return api.post("login/oidc/finish", body, token=None, status=status)


def test_a_sign_in_gives_the_roles_rights_until_the_mapping_changes(api, provider):
    chains = chain("etl/load", "true"), chain("payroll", "true")
    api.serve(*chains, api=settings_of(provider, title="Acme"))
    assert api.get("login/oidc", token=None) == {"title": "Acme"}
    begun = begin(api)
    api.daemon.stop()
    daemon = api.sandbox.start()  # it remembers nothing of the first half
    token = finish(api, begun, provider.grant(begun["url"]))["token"]
    me = api.get("instance", token=token)
    assert (me["user"], me["access"], me["groups"]) == ("a@example.org", "operate", ["data"])
    assert [one["id"] for one in api.get("chains", token=token)["chains"]] == ["etl/load"]
    (entry,) = api.sandbox.json("audit")
    assert (entry["who"], entry["action"]) == ("a@example.org", "sign-in")

    provider.key, provider.user_info = new_key(), {"sub": "7", "groups": ["admins"]}
    thin = finish(api, begun, provider.grant(begun["url"], groups=None))["token"]
    assert api.get("instance", token=thin)["access"] == "full"

    api.write(*chains, api=settings_of(provider, roles={"staff": {}}))
    daemon.wait_for_log("reloaded")
    api.get("instance", token=token, status=401)


def test_what_the_provider_has_not_vouched_for_is_refused(api, provider):
    api.serve(api=settings_of(provider))
    begun, other, past = begin(api), begin(api), int(time.time()) - 3600
    provider.user_info = {"sub": "8", "groups": ["admins"]}
    for changes, status, wanted in [
        ({"nonce": "another"}, 401, "nonce"),
        ({"nonce": None}, 401, "nonce"),
        ({"aud": "another-client"}, 401, "aud"),
        ({"aud": ["runner", "more"], "azp": "more"}, 401, "azp"),
        ({"iss": "http://127.0.0.1/another"}, 401, "iss"),
        ({"exp": past, "iat": past - 60}, 401, "expired"),
        ({"exp": None}, 401, "exp"),
        ({"key": new_key()}, 401, "signature"),
        ({"algorithm": "none"}, 401, "not valid"),
        ({"algorithm": "HS256", "key": SECRET}, 401, "not valid"),
        ({"groups": None}, 401, "someone else"),
        (
            {"groups": ["visitors"]},
            403,
            "has no role in runner: the provider sent groups ['visitors']",
        ),
        ({"email": "Finance"}, 403, "is taken"),
        ({"email": "token 1"}, 403, "is taken"),
        ({"email_verified": False}, 403, "not verified"),
        ({"email": "ROOT@example.org"}, 403, "is taken"),
    ]:
        error = finish(api, begun, provider.grant(begun["url"], **changes), status)["error"]
        assert wanted in error, changes

    stolen = provider.grant(begun["url"])
    assert "did not begin" in finish(api, other, stolen, 401)["error"]
    own_state = provider.grant(other["url"])["state"]
    assert "invalid_grant" in finish(api, other, stolen | {"state": own_state}, 401)["error"]
    finish(api, begun, used := provider.grant(begun["url"]))
    assert "invalid_grant" in finish(api, begun, used, 401)["error"]

    elsewhere = {"returns_to": "https://example.org/"}
    assert "public_url" in begin(api, body=elsewhere, status=400)["error"]
    provider.shutdown()
    provider.server_close()
    assert "cannot be reached" in finish(api, begun, used, 502)["error"]
    assert SECRET not in api.daemon.log


@pytest.mark.parametrize(
    ("held", "rights"),
    [
        ("staff", ("read", None, ())),
        (["staff", "etl"], ("operate", ("etl/*",), ("data",))),
        (["etl", "bi", "other"], ("operate", ("etl/*", "bi/*"), ("data", "finance"))),
        (["etl", "admins"], ("full", None, ("data",))),
    ],
)
def test_roles_never_add_up_to_more_than_each_gives(held, rights):
    claims = {"name": "A", "realm": {"roles": held}}
    actor = actor_of(claims, {"roles": ROLES, "claim": "realm.roles", "user_claim": "name"})
    assert (actor.access, actor.chains, actor.groups) == rights


@pytest.mark.parametrize("held", [None, [], "", "staff,admins", {"admins": True}, [["admins"]]])
def test_whoever_maps_to_nothing_gets_nothing(held):
    with pytest.raises(RefusalError, match="has no role"):
        actor_of({"email": "a@example.org", "groups": held}, {"roles": ROLES})


def test_mistakes_in_the_settings_show_at_load(api):
    def report(**keys):
        api.write(api={"oidc": {"issuer": "https://example.org", "client_id": "runner"} | keys})
        return api.sandbox.run("validate", code=2).stderr

    assert "did you mean 'chains'" in report(roles={"etl": {"chain": "etl/*"}})
    assert "expected an https://" in report(roles=ROLES, issuer="http://example.org")


def test_it_works_behind_a_path_prefix_and_limits_failures(api, provider):
    with PrefixProxy(api.sandbox.port) as proxy:
        api.serve(api=settings_of(provider), public_url=proxy.url)

        def post(step, **body):
            path, body = f"/ops/runner/api/v1/login/oidc/{step}", {"returns_to": proxy.url} | body
            return api.sandbox.post(path, body, port=proxy.server_address[1])

        assert post("begin", returns_to=proxy.url.removesuffix("ops/runner/")).status == 400
        url, flow = map(post("begin").body.get, ("url", "flow"))
        assert dict(parse_qsl(urlsplit(url).query))["redirect_uri"] == proxy.url
        token = post("finish", flow=flow, **provider.grant(url)).body["token"]
        assert api.get("instance", token=token)["user"] == "a@example.org"

        answers = [post("finish", flow=flow, state="wrong", code="x") for _ in range(31)]
        assert [answer.status for answer in answers] == [401] * 30 + [429]
        assert "retry-after" in answers[-1].headers
