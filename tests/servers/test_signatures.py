"""Each vendor's own library signs what these tests send."""

import base64
import hmac
import json
import time
from datetime import UTC, datetime

import standardwebhooks
import stripe
from slack_sdk.signature import SignatureVerifier

from support import chain, free_port

SECRET = "whsec_" + base64.b64encode(b"a key of 23 bytes, \xff\x00\x01\x02").decode().rstrip("=")
OTHER = "whsec_" + base64.b64encode(b"another key").decode()


def by_stripe(body, event, at, secrets):
    headers = [stripe.WebhookSignature.generate_signature_header(body, one, at) for one in secrets]
    more = (header.partition(",")[2] for header in headers[1:])
    return {"Stripe-Signature": ",".join((headers[0], *more))}


def by_slack(body, event, at, secrets):
    signature = SignatureVerifier(secrets[-1]).generate_signature(timestamp=str(at), body=body)
    return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": str(at)}


def by_standard(body, event, at, secrets):
    moment = datetime.fromtimestamp(at, UTC)
    signatures = (standardwebhooks.Webhook(one).sign(event, moment, body) for one in secrets)
    return {
        "webhook-id": event,
        "webhook-timestamp": str(at),
        "webhook-signature": " ".join(signatures),
    }


SIGNERS = {"stripe": by_stripe, "slack": by_slack, "standard": by_standard}


def on(server, command, path="/", *, name=None, trigger=None, **keys):
    listening = {"id": "server", "server": {"id": server, "path": path, **(trigger or {})}}
    return chain(name or server, command, triggers=[listening], **keys)


def test_each_scheme_takes_what_its_vendor_signs_once_and_nothing_else(sandbox):
    ports = {scheme: free_port() for scheme in SIGNERS}
    servers = [
        {
            "id": scheme,
            "port": port,
            "host": "127.0.0.1",
            "hmac": {"scheme": scheme, "secret": SECRET},
        }
        for scheme, port in ports.items()
    ]
    sandbox.write(*(on(scheme, "echo @GV(id) >> out.txt") for scheme in ports), servers=servers)
    daemon = sandbox.start()

    def send(scheme, event, age=0, secrets=(SECRET,), extra=b"", **fields):
        body = json.dumps({"id": event, "event_id": event, "é": 1, **fields}, ensure_ascii=False)
        headers = SIGNERS[scheme](body, event, int(time.time()) - age, secrets)
        headers |= {"content-type": "application/json", "Idempotency-Key": str(time.time())}
        return sandbox.post("/", body.encode() + extra, headers, ports[scheme])

    for scheme, port in ports.items():
        first, again = send(scheme, "e1"), send(scheme, "e1", age=200)
        assert (first.status, first.body["run_id"]) == (200, again.body["run_id"])
        assert send(scheme, "e2", secrets=(OTHER, SECRET)).status == 200
        for refused in (
            send(scheme, "wrong key", secrets=(OTHER,)),
            send(scheme, "changed", extra=b" "),
            send(scheme, "old", age=400),
            send(scheme, "future", age=-400),
            sandbox.post("/", {}, None, port),
        ):
            assert refused.status == 401
    verified = send("slack", "e3", type="url_verification", challenge="abc")
    assert verified[:2] == (200, {"challenge": "abc"})
    sandbox.wait_for_runs(6)
    assert sorted(sandbox.lines()) == ["e1"] * 3 + ["e2"] * 3
    line = "server stripe refused POST / from 127.0.0.1: Invalid signature"
    daemon.wait_for_log(f"{line}: the header stripe-signature is missing")
    assert daemon.log.count(f"{line}\n") == 1


def test_what_is_not_signed_overrides_nothing(sandbox):
    command = "echo @GV(ref) @GV(target) @GV(x-env) @GV(size) @GV(host) @GV(note) >> out.txt"
    own = {"custom_values": {"target": "staging", "x-env": "test"}}
    own["parameters"] = {"size": {"default": 1}, "host": {}}
    sandbox.write(
        on("web", command, "/:host/:target", **own),
        servers=[
            {"id": "web", "port": sandbox.port, "host": "127.0.0.1", "hmac": {"secret": "key"}}
        ],
    )
    assert ":target cannot replace the plan's value" in sandbox.start().log
    body = b'{"ref": "main"}'
    headers = {"X-Hub-Signature-256": hmac.new(b"key", body, "sha256").hexdigest(), "x-env": "live"}
    sandbox.post("/north/live?ref=other&target=live&size=9&note=kept&REQUEST_BODY=x", body, headers)
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == ["main staging test 1 north kept"]


def test_gitlab_s_token_and_keys_from_the_body(sandbox):
    server = {"id": "web", "port": sandbox.port, "host": "127.0.0.1", "apikey": "sesame-key"}
    server |= {"apikey_header": "X-Pass", "idempotency_key": "order.id"}
    both = {"idempotency_key": "@GV(order.id)-@GV(kind)", "when": {"@GV(kind)": {"$ne": "ping"}}}
    sandbox.write(
        on("web", "echo @IFNULL(@GV(x-pass), hidden) >> out.txt", "a", name="a"),
        on("web", "true", "b", name="b", trigger=both),
        servers=[server],
    )
    sandbox.start()

    def send(path, body, **headers):
        return sandbox.post(path, body, {"x-pass": "sesame-key"} | headers)

    assert sandbox.post("/a", {}, {"x-api-key": "sesame-key"}).status == 401
    orders = [{"order": {"id": n}, "kind": kind} for n, kind in ((1, "x"), (1, "y"), (2, "x"))]
    assert len({send("/a", one).body["run_id"] for one in orders * 2}) == 2
    assert len({send("/b", one).body["run_id"] for one in orders * 2}) == 3
    assert send("/b", {"kind": "ping"}).body == {"status": "ignored"}
    keyless = send("/b", {"order": {"id": None}, "kind": "x"})
    assert (keyless.status, keyless.body["field"]) == (400, "idempotency_key")
    sandbox.wait_for_runs(5)
    assert sandbox.lines() == ["hidden"] * 2

    sandbox.run("pause", "a")
    assert send("/a", {"order": {"id": 3}}).status == 409
    from_gitlab = send("/a", {"order": {"id": 3}}, **{"X-Gitlab-Event": "Push Hook"})
    assert (from_gitlab.status, from_gitlab.body["status"]) == (200, "skipped")


def test_settings_that_would_not_protect_are_errors(sandbox):
    servers = [
        {"hmac": {"secret": "s", "scheme": "stripe", "header": "X-Sig"}},
        {"hmac": {"secret": "whsec_é", "scheme": "standard"}},
        {"hmac": {"secret": "s", "tolerance": 5}},
        {"apikey_header": "X-Gitlab-Token"},
        {"apiKey": "sesame"},
    ]
    sandbox.write(
        servers=[{"id": f"s{n}", "port": 20000 + n, **one} for n, one in enumerate(servers)],
        api={"tokens": [{"token": "t" * 20, "only": ["A"]}]},
    )
    output = sandbox.run("validate", code=2).stderr
    errors = [line.split(": ")[2] for line in output.splitlines() if ": error: " in line]
    assert [place.rpartition(".")[2] for place in errors] == [
        *("header", "secret", "tolerance", "apikey_header", "apiKey", "only")
    ]
