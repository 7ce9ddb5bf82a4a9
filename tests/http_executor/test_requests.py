import base64
import email
import gzip
import json
import time
import zlib

import pytest

from support import chain, free_port, process
from support.attempting import attempt_all
from support.loopback_tls import LoopbackTls
from support.web_server import WebServer

NASTY = 'a/b?c=d&e#f "g" \\ é\r\nX-Evil: 1'


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


def test_runnertys_parameters(sandbox, web):
    pet = {"pet": {"kind": "cat", "tags": ["a", "b"]}}
    web.routes["/pet"] = 200, pet, {"X-Page": "7"}
    web.routes["/missing"] = 404, "no such pet"
    web.routes["/latin"] = 200, "é".encode("latin-1"), {"content-type": "text/x; charset=latin1"}
    web.routes["/odd"] = 200, '\ufeff{"a": 1}', {"content-type": "text/x; charset=nonsense"}
    web.routes["/version"] = 200, "1.10", {"content-type": "text/plain"}
    sandbox.write_file("in/report.csv", "a,b\n")
    as_json = {"url": f"{web.url}/pet", "responseType": "json"}
    query = {"q": "a b", "n": 1, "ok": True, "no": None, "ids": [1, 2], "by": {"x": "y"}}
    upload = {"files": [{"name": "doc", "path": "in/report.csv"}], "data": {"note": "hi"}}
    cases = {
        "json": as_json | {"returnHeaderDataOutput": True},
        "plain": {"url": f"{web.url}/pet"},
        "silent": as_json | {"noReturnDataOutput": True},
        "missing": {"url": f"{web.url}/missing", "method": "get"},
        "latin": {"url": f"{web.url}/latin"},
        "version": {"url": f"{web.url}/version"},
        "odd": {"url": f"{web.url}/odd"},
        "query": {"url": f"{web.url}/query?z=0#top", "params": query},
        "post": {
            "url": f"{web.url}/post",
            "method": "Post",
            "data": {"a": [1, None]},
            "headers": {"X-Count": 3},
            "auth": {"username": "ann", "password": "pässword"},
        },
        "upload": {"url": f"{web.url}/upload", "method": "post", **upload},
        "saved": {"url": f"{web.url}/pet", "responseToFile": "out/pet.json"},
    }
    read = ["PET_TAGS_1", "HEADERS_X-PAGE", "ERR_OUTPUT"]
    got = attempt_all(sandbox, "http", cases, read=read)

    assert (got.json.code, got.json.pet_tags_1) == (200, "b")
    assert getattr(got.json, "headers_x-page") == "7"
    assert (json.loads(got.plain.data), got.plain.pet_tags_1) == (pet, "")
    assert (got.silent.status, got.silent.data) == ("success", "")
    assert got.missing.err_output == "Request failed with status code 404"
    assert (got.missing.code, got.missing.summary) == (404, "no such pet")
    assert (got.latin.data, got.odd.data, got.version.data) == ("é", '{"a":1}', "1.10")
    assert web.sent_to("/query")[0].query == [
        *[("z", "0"), ("q", "a b"), ("n", "1"), ("ok", "true")],
        *[("ids[]", "1"), ("ids[]", "2"), ("by[x]", "y")],
    ]
    [post] = web.sent_to("/post")
    assert (post.method, post.json, post.headers["x-count"]) == ("POST", {"a": [1, None]}, "3")
    assert post.headers["content-type"] == "application/json"
    assert base64.b64decode(post.headers["authorization"][6:]).decode() == "ann:pässword"
    [sent] = web.sent_to("/upload")
    form = email.message_from_bytes(
        f"Content-Type: {sent.headers['content-type']}\n\n".encode() + sent.body
    )
    parts = [(part.get_filename(), part.get_payload()) for part in form.get_payload()]
    assert parts == [(None, "hi"), ("report.csv", "a,b\n")]
    assert json.loads(sandbox.read("out/pet.json")) == pet


def test_outside_values_stay_in_their_place(sandbox, web):
    post = {"method": "post"}
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    headers = {"X-Note": "<@GV(x)>", "Cookie": "id=@GV(cookie)"}
    cases = {
        "url": {"url": f"{web.url}/items/@GV(x)/end?q=@GV(x)", "headers": headers},
        "object": post | {"url": f"{web.url}/object", "data": {"a": "@GV(x)"}},
        "text": post
        | {"url": f"{web.url}/text", "data": '{"a": "@GV(x)", "b": @GV(x), "c": @GV(tree)}'},
        "escaped": post | {"url": f"{web.url}/escaped", "data": '{"a": "@GVESCAPE(x)"}'},
        "whole": post | {"url": f"{web.url}/whole", "data": "@GV(tree)"},
        "form": post | {"url": f"{web.url}/form", "data": "a=@GV(x)&b=2"},
        "fields": post | {"url": f"{web.url}/fields", "data": {"a": "@GV(x)"}, "headers": form},
        "raw": {"url": "@RAW(@GV(server))/raw"},
        "up": {"url": f"{web.url}/items/@GV(up)/secret"},
        "halves": {"url": f"{web.url}/items/.@GV(dot)/secret"},
        "server": {"url": "@GV(server)/secret"},
        "port": {"url": "http://127.0.0.1:@GV(port)/secret"},
        "suffix": {"url": f"{web.url}@GV(dot)"},
        "host": {"url": f"{web.url}/secret", "headers": {"Host": "@GV(dot)"}},
        "proxy": {"url": f"{web.url}/secret", "proxy": "@GV(server)"},
        "save": {"url": f"{web.url}/secret", "responseToFile": "out/@GV(up)/taken"},
        "send": post | {"url": f"{web.url}/secret", "files": [{"name": "f", "path": "in/@GV(up)"}]},
    }
    outside = {"x": NASTY, "up": "..", "dot": ".", "cookie": "1; admin=1", "tree": {"k": [1]}}
    got = attempt_all(
        sandbox, "http", cases, outside | {"server": web.url, "port": web.server_port}
    )

    first = web.requests[0]
    assert first.path.count("/") == 3
    assert first.query == [("q", NASTY)]
    assert "x-evil" not in first.headers
    assert first.headers["cookie"] == "id=1%3B%20admin=1"
    bodies = {request.path[1:]: request for request in web.requests[1:]}
    assert list(bodies) == ["object", "text", "escaped", "whole", "form", "fields", "raw"]
    assert bodies["object"].json == bodies["escaped"].json == bodies["fields"].form == {"a": NASTY}
    assert bodies["text"].json == {"a": NASTY, "b": NASTY, "c": {"k": [1]}}
    assert bodies["whole"].json == {"k": [1]}
    assert bodies["form"].form == {"a": NASTY, "b": "2"}
    for refused in list(cases)[8:]:
        assert "a value from outside" in getattr(got, refused).error, refused


def test_redirects_and_cookies(sandbox, web):
    with WebServer() as other:
        web.routes["/away"] = 302, "", {"location": f"{other.url}/there"}
        web.routes["/near"] = 302, "", {"location": "here", "set-cookie": "session=1"}
        web.routes["/keep"] = 307, "", {"location": "/kept?sig=a%2Fb%3D c"}
        web.routes["/loop"] = 302, "", {"location": "/loop"}
        web.routes["/file"] = 302, "", {"location": "file:///nothing"}
        secrets = {"headers": {"X-Custom": "k3y"}, "auth": {"username": "u", "password": "p"}}
        cases = {
            "away": {"url": f"{web.url}/away", **secrets},
            "near": {"url": f"{web.url}/near", "method": "post", "data": {}, **secrets},
            "keep": {"url": f"{web.url}/keep", "method": "post", "data": {"a": 1}},
            "loop": {"url": f"{web.url}/loop", "maxRedirects": 2},
            "file": {"url": f"{web.url}/file"},
            "off": {"url": f"{web.url}/away", "maxRedirects": 0},
            "expected": {"url": f"{web.url}/away", "success_statuses": [302]},
        }
        got = attempt_all(sandbox, "http", cases)

    [there], [here], [kept] = other.requests, web.sent_to("/here"), web.sent_to("/kept")
    assert (there.headers["x-custom"], there.headers["authorization"]) == (None, None)
    assert (here.method, here.body, here.headers["x-custom"]) == ("GET", b"", "k3y")
    assert here.headers["authorization"]
    assert here.headers["cookie"] == "session=1"
    assert (kept.method, kept.json, kept.headers["cookie"]) == ("POST", {"a": 1}, None)
    assert kept.target == "/kept?sig=a%2Fb%3D%20c"
    assert (got.loop.error, len(web.sent_to("/loop"))) == ("more than 2 redirects", 3)
    assert "cannot follow" in got.file.error
    assert (got.off.status, got.off.code) == ("failed", 302)
    assert (got.expected.status, got.expected.code) == ("success", 302)


def test_limits_checks_and_broken_servers(sandbox, web):
    def drip(request):
        request.handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nbegun")
        while not web.released.is_set():
            request.handler.wfile.write(b".")
            time.sleep(0.05)

    def cut(request):
        request.handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nhalf")

    big = b"x" * (17 * 2**20) + b"needle"
    web.routes |= {"/drip": drip, "/cut": cut, "/hang": web.hang, "/drop": None}
    web.routes["/big"] = 200, gzip.compress(big, 1), {"content-encoding": "gzip"}
    web.routes["/down"] = 503, "maintenance"
    sandbox.write_file("old.txt", "old")
    cases = {
        "big": {"url": f"{web.url}/big"},
        "saved": {"url": f"{web.url}/big", "responseToFile": "big.txt", "contains": "xneedle"},
        "capped": {"url": f"{web.url}/big", "responseToFile": "old.txt", "maxContentLength": "1mb"},
        "cut": {"url": f"{web.url}/cut", "responseToFile": "old.txt"},
        "drip": {"url": f"{web.url}/drip", "timeout": 1000},
        "hang": {"url": f"{web.url}/hang", "process": {"timeout": {"delay": "200ms"}}},
        "drop": {"url": f"{web.url}/drop", "method": "delete"},
        "closed": {"url": f"http://127.0.0.1:{free_port()}/"},
        "lacks": {"url": f"{web.url}/", "contains": "fine"},
        "listed": {"url": f"{web.url}/down", "success_statuses": [503], "contains": "mainten"},
        "unlisted": {"url": f"{web.url}/", "success_statuses": [204]},
    }
    got = attempt_all(sandbox, "http", cases)

    assert "over 16,777,216 bytes" in got.big.error
    assert (got.saved.error, (sandbox.path / "big.txt").stat().st_size) == (None, len(big))
    assert "over 1,048,576 bytes" in got.capped.error
    assert "cut short" in got.cut.error
    assert sandbox.read("old.txt") == "old"
    assert not list(sandbox.path.glob(".*.part"))
    assert (got.drip.error, got.hang.status) == ("timeout of 1000ms exceeded", "timeout")
    assert "closed the connection" in got.drop.error
    assert len(web.sent_to("/drop")) == 1
    assert (got.closed.code, got.closed.error[-18:]) == (None, "Connection refused")
    assert (got.lacks.error, got.lacks.summary) == ("the reply does not contain 'fine'", "ok")
    assert (got.listed.status, got.unlisted.status, got.unlisted.code) == ("success", "failed", 200)


def test_a_compressed_reply_is_whole_or_fails_and_an_archive_is_saved_as_sent(sandbox, web):
    rows = b"".join(b"%d,row\n" % number for number in range(100_000))
    packed, bare = gzip.compress(rows), zlib.compressobj(wbits=-15)
    replies = {
        "/rows": ("gzip", packed),
        "/rows.csv.gz": ("x-gzip", packed),
        "/members": ("gzip", gzip.compress(rows[:9]) + gzip.compress(rows[9:]) + b"\0\0"),
        "/zlib": ("deflate", zlib.compress(rows)),
        "/bare": ("deflate", bare.compress(rows) + bare.flush()),
        "/mislabelled": ("UTF-8", rows),
        "/cut": ("gzip", packed[: len(packed) // 2]),
        "/no_trailer": ("gzip", packed[:-4]),
        "/second_cut": ("gzip", packed + packed[:50]),
        "/corrupt": ("gzip", packed[:-8] + b"\0" * 8),
    }
    for path, (coding, body) in replies.items():
        web.routes[path] = 200, body, {"content-encoding": coding}
    saved = {path[1:]: (path, f"{path[1:]}.csv") for path in replies if "." not in path} | {
        "by_url": ("/rows.csv.gz", "by_url"),
        "by_file": ("/rows", "by_file.csv.gz"),
        "cut_archive": ("/cut", "cut.csv.gz"),
    }
    cases = {n: {"url": web.url + path, "responseToFile": to} for n, (path, to) in saved.items()}
    cases["in_memory"] = {"url": f"{web.url}/cut", "headers": {"Accept-Encoding": "gzip, br"}}
    got = attempt_all(sandbox, "http", cases)

    for name in ("rows", "members", "zlib", "bare", "mislabelled"):
        assert (sandbox.path / f"{name}.csv").read_bytes() == rows, name
    for name in ("by_url", "by_file.csv.gz"):
        assert (sandbox.path / name).read_bytes() == packed
    for name in ("cut", "no_trailer", "second_cut", "corrupt", "cut_archive", "in_memory"):
        assert "cut short or is corrupt" in getattr(got, name).error, name
        assert not list(sandbox.path.glob(f"{name}.*"))
    assert web.sent_to("/rows.csv.gz")[0].headers["accept-encoding"] == "identity"
    assert web.requests[-1].headers["accept-encoding"] == "gzip, deflate"


def test_an_upload_keeps_its_name(sandbox, web):
    names = {"año 2030 (final).csv": "año 2030 (final).csv", 'a"b\n.csv': "a%22b%0A.csv"}
    files = [{"name": "docs[]", "path": str(sandbox.write_file(name, "x"))} for name in names]
    attempt_all(sandbox, "http", {"up": {"url": web.url, "method": "post", "files": files}})
    for name in names.values():
        assert f'name="docs[]"; filename="{name}"\r\n'.encode() in web.requests[0].body


def test_tls_and_proxies(sandbox, web):
    tls, seen = LoopbackTls(sandbox.scratch), []
    with (
        WebServer(tls.server_context(asks_client=True)) as secure,
        WebServer(tls.server_context(asks_client=True)) as other,
    ):
        secure.default = other.default = lambda request: (
            200,
            bool(request.handler.connection.getpeercert()),
        )
        secure.routes["/away"] = 302, "", {"location": other.url}
        web.default = lambda request: seen.append(request) or (200, "by proxy")
        trusting = {"ca_file": tls.cert}
        identified = trusting | {"cert_file": tls.cert, "key_file": tls.key}
        proxy = {"host": "127.0.0.1", "port": web.server_port}
        cases = {
            "unknown": {"url": secure.url},
            "trusted": {"url": secure.url, "httpsAgent": trusting},
            "misnamed": {"url": secure.url, "httpsAgent": trusting | {"servername": "a.invalid"}},
            "unchecked": {"url": secure.url, "httpsAgent": {"rejectUnauthorized": False}},
            "client": {"url": secure.url, "httpsAgent": identified},
            "away": {"url": f"{secure.url}/away", "httpsAgent": identified},
            "proxied": {
                "url": "http://a.invalid/x",
                "proxy": proxy | {"auth": {"username": "u", "password": "p"}},
            },
            "by_variable": {"url": "http://b.invalid/y"},
        }
        got = attempt_all(sandbox, "http", cases, env={"http_proxy": web.url, "no_proxy": ""})

    assert "not trusted" in got.unknown.error
    assert "not trusted" in got.misnamed.error
    assert [got.trusted.data, got.unchecked.data, got.away.data] == ["false"] * 3
    assert got.client.data == "true"
    assert [request.target for request in seen] == ["http://a.invalid/x", "http://b.invalid/y"]
    assert seen[0].headers["proxy-authorization"] == "Basic dTpw"


def test_hanging_requests_hold_up_no_other(sandbox, web):
    def release_after_all(request):
        if len(web.requests) == 150:
            web.released.set()
        return web.hang(request)

    web.default = release_after_all
    checks = [process(f"P{n}", "http", {"url": web.url, "timeout": "50s"}) for n in range(150)]
    sandbox.write(chain("MAIN", *checks))
    sandbox.force()


def test_mistakes_show_at_load(sandbox):
    def errors(*cases):
        steps = (process(f"P{n}", "http", one) for n, one in enumerate(cases))
        sandbox.write(chain("MAIN", *steps))
        return sandbox.run("validate", code=2).stderr

    found = errors({"url": "example.invalid/x"}, {"url": "http://a.invalid", "pagination": {}}, {})
    for message in ("must start with http://", "does not support pagination", '"url" is missing'):
        assert message in found
    urls = ["http://a.invalid", "@ENV(HOME)/@RESULT(P0)", "http://@RESULT(P0)/"]
    [found] = errors(*({"url": url} for url in urls)).splitlines()
    assert "[P2].exec: a value from outside cannot choose a URL's scheme or host" in found
