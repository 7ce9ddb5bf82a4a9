"""Authentication, limits and separation."""

import base64
import contextlib
import datetime
import gzip
import hmac
import http.client
import json
import shutil
import socket
import ssl
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import chain, free_port

FORM = {"content-type": "application/x-www-form-urlencoded"}
JSON = {"content-type": "application/json"}


def on(server, name, command="true"):
    return chain(name, command, triggers=[{"id": "server", "server": {"id": server, "path": name}}])


def basic(user, password):
    return {"authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def test_servers_share_neither_routes_nor_guards(sandbox):
    """W19"""
    ports = {name: free_port() for name in ("keyed", "users", "open")}
    servers = [
        {"id": "keyed", "port": ports["keyed"], "apikey": "sesame-key"},
        {"id": "users", "port": ports["users"], "users": [{"user": "ops", "password": "pä:ss"}]},
        {"id": "open", "port": str(ports["open"]) + "@ENV(UNSET)"},
    ]
    sandbox.write(
        *(
            on(name, name, "echo [@IFNULL(@GV(api_key), '')@IFNULL(@GV(x-api-key), '')] >> out.txt")
            for name in ports
        ),
        servers=servers,
    )
    daemon = sandbox.start()

    def status(server, path=None, headers=None):
        return sandbox.post(path or f"/{server}", None, headers, ports[server]).status

    assert [status("keyed"), status("keyed", "/keyed?api_key=no"), status("keyed", "/nothing")] == [
        401
    ] * 3
    assert status("keyed", "/keyed?api_key=sesame-key", {"x-api-key": "no"}) == 401
    assert [
        status("users"),
        status("users", None, basic("ops", "no")),
        status("users", None, {"authorization": "Basic é"}),
    ] == [401] * 3
    assert status("open", "/keyed") == 404
    assert sandbox.runs() == []
    assert (
        status("keyed", "/keyed?api_key=sesame-key")
        == status("keyed", None, {"x-api-key": "sesame-key"})
        == 200
    )
    assert status("users", None, basic("ops", "pä:ss")) == status("open") == 200
    runs = sandbox.wait_for_runs(4)
    assert sandbox.lines() == ["[]"] * 4
    assert "sesame" not in daemon.log + str(runs)
    bound = {
        c.laddr.port: c.laddr.ip
        for c in psutil.Process(daemon.process.pid).net_connections()
        if c.status == "LISTEN"
    }
    assert bound[ports["open"]] == "127.0.0.1"
    assert bound[ports["keyed"]] in ("0.0.0.0", "::")


def test_an_open_server_refuses_pages_of_other_sites(sandbox):
    sandbox.write_served(chain("a", "true"))
    sandbox.start()
    own = f"127.0.0.1:{sandbox.port}"
    for headers in (
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"origin": "http://rebound.example", "host": "rebound.example"},
        {"user-agent": "Mozilla/5.0", "host": "rebound.example"},
    ):
        assert sandbox.post("/a", headers=headers).status == 403
    assert sandbox.post("/a", headers={"origin": f"http://{own}"}).status == 200


def test_bad_requests_get_their_status_and_start_nothing(sandbox):
    """W24"""
    sandbox.write_served(chain("a", "true"), server={"limit_req": "1kb"})
    sandbox.start()
    zipped = JSON | {"content-encoding": "gzip"}
    for body, headers, status in (
        (b"{", JSON, 400),
        (b'{"a": NaN}', JSON, 400),
        (b'{"a": "\xff"}', JSON, 400),
        (b"[" * 65 + b"]" * 65, JSON, 400),
        (b"a=%ff", FORM, 400),
        (b"x" * 1025, JSON, 413),
        (gzip.compress(b" " * 100_000), zipped, 413),
        (gzip.compress(b"{}")[:-4], zipped, 400),
    ):
        answer = sandbox.post("/a", body, headers)
        assert (answer.status, list(answer.body)) == (status, ["error"]), body
    chunked = http.client.HTTPConnection("127.0.0.1", sandbox.port)
    chunked.request("POST", "/a", iter([b"x" * 600] * 2))
    assert chunked.getresponse().status == 413
    chunked.close()
    assert sandbox.post("/b").status == 404
    wrong_method = sandbox.request("GET", "/a")
    assert (wrong_method.status, wrong_method.headers["allow"]) == (405, "POST")
    assert sandbox.runs() == []


def test_every_kind_of_body_gives_its_values(sandbox):
    sandbox.write_served(chain("a", "echo \"[@IFNULL(@GV(v), '')]\" >> out.txt"))
    sandbox.start()
    multipart = b'--x\r\nContent-Disposition: form-data; name="v"\r\n\r\npart\r\n--x--\r\n'
    for body, headers in (
        (b"", JSON),
        (b'\xef\xbb\xbf{"v": "bom"}', JSON),
        (b'{"v": "mislabelled"}', FORM),
        (b"v=caf%C3%A9+1&v=2", FORM),
        (multipart, {"content-type": "multipart/form-data; boundary=x"}),
        (gzip.compress(b'{"v": "zipped"}'), JSON | {"content-encoding": "gzip"}),
        (b"v=text", {"content-type": "text/plain"}),
    ):
        assert sandbox.post("/a", body, headers).status == 200
    sandbox.wait_for_runs(7)
    assert sandbox.lines() == [
        "[]",
        "[bom]",
        "[mislabelled]",
        "[café 1,2]",
        "[part]",
        "[zipped]",
        "[]",
    ]


def test_tls_and_unix_sockets(sandbox):
    """W19"""
    key, name = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=localhost"),
    )
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem = serialization.Encoding.PEM
    cert = sandbox.write_file("cert.pem", builder.sign(key, hashes.SHA256()).public_bytes(pem))
    sandbox.write_file(
        "key.pem",
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
    servers = [
        {"id": "tls", "port": sandbox.port, "ssl": True, "key": "key.pem", "cert": "cert.pem"},
        {"id": "unix", "unix_socket": "s"},
    ]
    sandbox.write(on("tls", "a"), on("unix", "b"), servers=servers)
    sandbox.start().kill()
    sandbox.start()  # over the socket file that the crash left

    secure = http.client.HTTPSConnection(
        "localhost", sandbox.port, context=ssl.create_default_context(cafile=cert)
    )
    local = http.client.HTTPConnection("localhost")
    local.sock = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(sandbox.path):
        local.sock.connect("s")
    for connection, path in ((secure, "/a"), (local, "/b")):
        connection.request("POST", path)
        assert connection.getresponse().status == 200
        connection.close()


def test_the_github_example_deploys_signed_pushes_to_main_once(sandbox):
    shutil.copytree(
        Path(__file__).parents[2] / "examples/github_deploy", sandbox.path, dirs_exist_ok=True
    )
    sandbox.write_file(
        "config.json", sandbox.read("config.json").replace("9000", str(sandbox.port))
    )
    sandbox.start(env={"GITHUB_WEBHOOK_SECRET": "shared secret"})

    def deliver(delivery, event="push", secret=b"shared secret", query="", **keys):
        body = json.dumps(
            {"ref": "refs/heads/main", "after": delivery, "deleted": False} | keys
        ).encode()
        signature = "sha256=" + hmac.new(secret, body, "sha256").hexdigest()
        headers = {
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": delivery,
            "X-Hub-Signature-256": signature,
        }
        return sandbox.post(f"/hooks/push{query}", body, JSON | headers)

    assert deliver("forged", secret=b"guess").status == 401
    for ignored in (
        deliver("ping", event="ping"),
        deliver("branch", ref="refs/heads/other"),
        deliver("replayed", ref="refs/heads/other", query="?ref=refs/heads/main"),
        deliver("deleted", deleted=True),
    ):
        assert (ignored.status, ignored.body) == (200, {"status": "ignored"})
    assert (
        deliver("c1").body["run_id"] == deliver("c1").body["run_id"] != deliver("c2").body["run_id"]
    )
    sandbox.wait_for_runs(2)
    assert sandbox.lines("deployed.log") == ["c1", "c2"]
