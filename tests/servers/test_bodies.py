"""What a request carries arrives, or the request is refused."""

import gzip
import json
from urllib.parse import quote

from support import chain, process

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=x"
PUSH = '{"v": "é", "n": 1.10}'


def parts(*fields):
    head = b'--x\r\nContent-Disposition: form-data; name="%s"\r\nContent-Type: %s\r\n\r\n'
    return b"".join(head % (name, kind) + data + b"\r\n" for name, kind, data in fields) + b"--x--"


def keeping(expression):
    command = {"command": "cat >> out.txt; printf '\\0' >> out.txt", "stdin": expression}
    return chain("a", process("P", "shell", command))


def kept(sandbox, count):
    sandbox.wait_for_runs(count)
    return (sandbox.path / "out.txt").read_bytes().split(b"\0")[:-1]


def send(sandbox, body, label, **headers):
    return sandbox.post("/a", body, {"content-type": label} | headers)


def test_json_is_read_wherever_senders_put_it_and_in_its_charset(sandbox):
    sandbox.write_served(keeping("@IFNULL(@GV(v), @IFNULL(@GV(inner.v), none))"))
    sandbox.start()
    push, other = PUSH.encode(), (b"other", b"text/plain", b"1")
    found = [
        (push, "text/plain;charset=UTF-8"),
        (b"\xef\xbb\xbf" + push, "application/octet-stream"),
        (PUSH.encode("latin-1"), "application/json; charset=ISO-8859-1"),
        (PUSH.encode("utf-16"), 'text/plain; Charset="utf-16"'),
        (b"v=%E9", f"{FORM}; charset=windows-1252"),
        (b"payload=" + quote(PUSH).encode() + b"&other=1", FORM),
        (b"inner=" + quote(PUSH).encode() + b"&other=1", FORM),
        (json.dumps({"inner": PUSH}).encode(), "text/plain"),
        (parts((b"event", b"application/json", push), other), MULTIPART),
        (parts((b"v", b"text/plain; charset=latin1", b"\xe9")), MULTIPART),
    ]
    not_names = [
        (b"comment=" + quote(PUSH).encode() + b"&other=1", FORM),
        (b"[INFO] caf\xe9", "text/plain"),
    ]
    assert {send(sandbox, *one).status for one in found + not_names} == {200}
    joined = gzip.compress(push[:5]) + gzip.compress(push[5:])
    assert send(sandbox, joined, FORM, **{"content-encoding": "gzip"}).status == 200
    assert kept(sandbox, 13) == ["é".encode()] * 10 + [b"none"] * 2 + ["é".encode()]

    for body, label, headers, status in (
        (PUSH.encode("latin-1"), "text/plain", {}, 400),
        (b'{"v": 1,}', "text/plain", {}, 400),
        (b"<a>\xe9</a>", "text/xml; charset=ascii", {}, 400),
        (push, "text/plain; charset=klingon", {}, 415),
        (push, "text/plain; charset=punycode", {}, 415),
        (push, "text/plain; charset=base64", {}, 415),
        (parts(other)[:-8], MULTIPART, {}, 400),
        (parts(other), "multipart/form-data", {}, 400),
        (parts((b"file", b"image/png", b"\x89PNG")), MULTIPART, {}, 400),
        (push, FORM, {"content-encoding": "br"}, 415),
        (gzip.compress(push) + b"more", FORM, {"content-encoding": "gzip"}, 400),
        (gzip.compress(b"") * 2000, FORM, {"content-encoding": "gzip"}, 413),
    ):
        assert send(sandbox, body, label, **headers).status == status, (body, label)
    assert len(sandbox.runs()) == 13


def test_the_raw_body_is_a_value_that_no_field_replaces(on_any_store):
    project = on_any_store
    project.write_served(keeping("@GV(REQUEST_BODY)"))
    project.start()
    bodies = [
        (b"<order id='7'/>\n", "application/xml"),
        (b'{"REQUEST_BODY": "no",  "n": 1.10}', "application/json"),
        (b"\x89PNG\xff", "image/png"),
        (b'{"line": 1}\n{"line": 2}\n', "text/plain"),
        (b"", FORM),
    ]
    for one in bodies:
        send(project, *one)
    send(project, b"<a>\xe9</a>", "text/xml; charset=iso-8859-1")
    assert kept(project, 6) == [*(body for body, _ in bodies), "<a>é</a>".encode()]


def test_head_finds_a_path_and_starts_nothing(sandbox):
    asks = [{"id": "server", "server": {"id": "web", "path": "b", "method": "head"}}]
    sandbox.write_served(chain("a", "true"), chain("b", "true", triggers=asks))
    sandbox.start()
    assert [sandbox.request("HEAD", path).status for path in ("/a", "/b", "/c")] == [200, 200, 404]
    assert [run["chain"] for run in sandbox.runs()] == ["b"]
