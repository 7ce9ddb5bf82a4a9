"""What one connection may hold, and handing the sockets to new code."""

import asyncio
import contextlib
import json

import pytest
import uvloop

from runner.plan.listeners import Listener
from runner.plan.problems import PlanError
from runner.plan.source.positions import Place, Source
from runner.servers import bodies, connection
from runner.servers.errors import RefusalError
from runner.servers.listening import Listeners
from support import chain, free_port
from support.api_client import FULL_TOKEN, TOKENS

UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


def listener_on(port=None, path=None):
    return Listener("127.0.0.1", port, path, None, None, Place(Source("config.json", {})))


class Echo:
    """Answers with the body, and keeps those that arrived whole."""

    def __init__(self):
        self.bodies, self.port = [], free_port()
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def __call__(self, scope, receive, send):
        with contextlib.suppress(RefusalError):
            self.bodies.append(body := await bodies.read_body(receive, {}, 2**20))
            await self.may_answer.wait()
            headers = [(b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})

    async def connect(self, *pieces):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.001)
        return reader, writer


def served(test):
    """Run a test that takes an `Echo`, with that behind a real socket."""

    async def main():
        echo, listeners = Echo(), Listeners()
        await listeners.bind([address := listener_on(echo.port)])
        listeners.serve({address: echo})
        async with contextlib.AsyncExitStack() as stack, asyncio.timeout(60):
            stack.push_async_callback(listeners.close)
            await test(echo)

    uvloop.run(main())


def post(body, headers=b""):
    return b"POST / HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n%s" % (
        headers,
        len(body),
        body,
    )


async def answer(client):
    head = await client[0].readuntil(b"\r\n\r\n")
    length = int(head.partition(b"content-length: ")[2].split()[0])
    return int(head.split()[1]), await client[0].readexactly(length)


def test_an_upgrade_is_declined_and_the_body_arrives_however_it_is_cut():
    async def test(echo):
        chunked = b"POST / HTTP/1.1\r\n%sTransfer-Encoding: chunked\r\n\r\n" % UPGRADE
        sent = post(b"one", UPGRADE) + chunked + b"3\r\ntwo\r\n0\r\n\r\n" + post(b"three")
        for cut in range(0, len(sent), 7):
            client = await echo.connect(sent[:cut], sent[cut:])
            answers = [await answer(client) for _ in range(3)]
            assert answers == [(200, b"one"), (200, b"two"), (200, b"three")], cut

    served(test)


@pytest.mark.parametrize(
    ("pieces", "status"),
    [
        ([b"POST /?" + b"a" * 40_000], 414),
        ([b"POST / HTTP/1.1\r\nX: ", *[b"a" * 10_000] * 7], 431),
        ([post(b"", b"X: " + b"a" * 70_000 + b"\r\n")], 431),
        ([post(b"", b"X: y\r\n" * 40_000)], 431),
        (
            [b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"X: y\r\n" * 20_000],
            431,
        ),
        ([b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", b"?\r\n"], 400),
        ([post(b'{"a": 1') + b', "b": 2}'], 400),
        ([b"CONNECT example.org:443 HTTP/1.1\r\n\r\n"], 501),
    ],
    ids=["url", "endless", "large", "many", "trailers", "chunk", "length", "connect"],
)
def test_a_bad_request_is_refused_at_once_and_reaches_nothing(pieces, status):
    async def test(echo):
        got, body = await answer(await echo.connect(*pieces))
        assert (got, list(json.loads(body)), echo.bodies) == (status, ["error"], [])
        assert await answer(await echo.connect(post(b"x" * 500_000))) == (200, b"x" * 500_000)

    served(test)


def test_silent_and_dripping_clients_run_out_of_time_but_a_slow_answer_does_not(monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_TIMEOUT", 0.5)

    async def drip(client):
        while True:
            client[1].write(b"a")
            await asyncio.sleep(0.02)

    async def test(echo):
        echo.may_answer.clear()
        waiting, unfinished = await echo.connect(post(b"in time")), post(b"a" * 99_999)[:-99_999]
        silent = [await echo.connect(start) for start in (b"", b"\r\n", b"POST /", unfinished)]
        dripping = [await echo.connect(start) for start in (b"POST / HTTP/1.1\r\nX:", unfinished)]
        drips = [asyncio.create_task(drip(client)) for client in dripping]
        assert [(await answer(client))[0] for client in silent + dripping] == [408] * 6
        for task in drips:
            task.cancel()
        echo.may_answer.set()
        assert (await answer(waiting), echo.bodies) == ((200, b"in time"), [b"in time"])

    served(test)


def test_at_the_limit_of_connections_the_idlest_makes_room(monkeypatch):
    monkeypatch.setattr(connection, "_max_connections", lambda: 2)

    async def test(echo):
        echo.may_answer.clear()
        busy, idle = await echo.connect(post(b"busy")), await echo.connect(b"POST")
        newer = await echo.connect(post(b"newer"))
        assert (await answer(idle))[0] == 503
        while len(echo.bodies) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        assert (await answer(await echo.connect()))[0] == 503
        echo.may_answer.set()
        assert [await answer(busy), await answer(newer)] == [(200, b"busy"), (200, b"newer")]

    served(test)


def test_sockets_that_are_kept_open_refuse_no_connection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def main():
        old, new = Echo(), Echo()
        addresses = [listener_on(old.port), listener_on(path="s")]
        before = Listeners()
        await before.bind(addresses)
        before.serve(dict.fromkeys(addresses, old))
        with pytest.raises(PlanError) as busy:
            await Listeners().bind(addresses[:1])
        assert busy.value.is_temporary
        idle, silent = await old.connect(post(b"first")), await old.connect()
        under_way = await old.connect(post(b"under way")[:-3])
        await answer(idle)

        kept = before.keep_open()
        await before.release()
        under_way[1].write(b"way")
        between = [await old.connect(), await asyncio.open_unix_connection("s")]
        for _, writer in between:
            writer.write(post(b"between"))
        await before.close()
        for _, writer in (idle, silent):
            writer.write(post(b"between"))
        after = Listeners(kept)
        await after.bind(addresses)
        after.serve(dict.fromkeys(addresses, new))
        clients = under_way, idle, silent, *between
        assert [(await answer(client))[0] for client in clients] == [200] * 5
        assert (old.bodies[1:], new.bodies) == ([b"under way"], [b"between"] * 4)
        await after.close()

    uvloop.run(main())


def test_triggers_and_the_api_both_have_these_rules(sandbox):
    api_port = free_port()
    sandbox.write_served(
        chain("a", "echo @GV(v) >> out.txt"), api={"port": api_port, "tokens": TOKENS}
    )
    sandbox.start()
    headers = {"connection": "Upgrade", "upgrade": "h2c", "authorization": f"Bearer {FULL_TOKEN}"}
    sandbox.post("/a", {"v": "hook"}, headers)
    sandbox.post("/api/v1/chains/a/start", {"custom_values": {"v": "api"}}, headers, api_port)
    sandbox.wait_for_runs(2)
    assert sandbox.lines() == ["hook", "api"]
    for port in (sandbox.port, api_port):
        assert sandbox.post("/a", None, {"x": "y" * 70_000}, port).status == 431
