import asyncio
from itertools import takewhile

from runner.expressions.secrets import Secrets
from runner.sdk import RunEvent
from runner.web.api.v1.events import MAX_WAITING, EventBuffer
from support import chain, shell

AWAIT_GO = "until [ -e go ]; do sleep 0.05; done"


def text_of(frames):
    return "".join(frame.data["text"] for frame in frames if frame.event == "output")


def test_a_log_is_streamed_as_it_grows(api_on_any_store):
    talking = chain(
        "TALK",
        rf"printf 'caf\303'; {AWAIT_GO}; printf '\251\nevent: end\n\n\377\303'",
        shell("P2", "echo later >&2", depends_process=["P1"]),
    )
    api = api_on_any_store.serve(talking, chain("LOUD", "seq 1000000"))
    stream = f"runs/{api.post('chains/TALK/start')['id']}/log/stream"
    with api.stream(stream) as frames:
        first = next(frames)
        assert (first.data["text"], first.data["process"]) == ("caf", "P1")
        api.sandbox.write_file("go", "")
        rest = list(frames)
    assert rest[-1].event == "end"
    of_first = [frame for frame in rest if frame.data.get("process") == "P1"]
    assert text_of(of_first) == "é\nevent: end\n\n\ufffd\ufffd"
    last_of_first = [frame.id for frame in of_first if frame.id][-1]
    for path, headers in (f"{stream}?process=P2", None), (stream, {"last-event-id": last_of_first}):
        with api.stream(path, headers) as frames:
            output, end = frames
        assert (output.data["text"], output.data["stream"], end.event) == (
            "later\n",
            "stderr",
            "end",
        )
    api.get(f"{stream}?process=P3", status=404)

    loud, whole = api.run("LOUD")["id"], "".join(f"{n}\n" for n in range(1, 1_000_001))
    assert api.get(f"runs/{loud}/log") == whole
    with api.stream(f"runs/{loud}/log/stream?tail=1000") as frames:
        skipped, *rest = frames
    assert skipped.event == "skipped"
    assert text_of(rest) == whole[skipped.data["bytes"] :]
    assert 1000 <= len(text_of(rest)) < len(whole) / 2


def test_events_tell_of_runs_and_end_with_the_daemon(api):
    api.serve(chain("JOB", "true"), chain("HUSH", "true", quiet=True), chain("HANG", AWAIT_GO))
    with api.stream("events") as frames:
        api.run("HUSH")
        run = api.run("JOB")
        is_last = lambda f: (f.event, f.data.get("status")) == ("run", "success")  # noqa: E731
        told = [f for f in takewhile(lambda f: not is_last(f), frames) if f.event != "changed"]
        assert {frame.data["run_id"] for frame in told} == {run["id"]}
        assert ("attempt", "P1", "success") in [
            (f.event, f.data["process"], f.data["status"]) for f in told
        ]
        api.post("chains/JOB/pause")
        assert next(frames).event == "changed"
        hanging = api.post("chains/HANG/start")["id"]
        with api.stream(f"runs/{hanging}/log/stream") as log:
            api.daemon.signal()
            assert list(log) == []
            assert "HUSH" not in str(list(frames))
    api.sandbox.write_file("go", "")
    assert api.daemon.wait() == 0
    assert "Traceback" not in api.daemon.log


def test_a_flood_becomes_one_changed_and_quiet_successes_a_later_one(monkeypatch):
    buffer, secrets, changed = (
        EventBuffer(asyncio.Event()),
        Secrets(),
        b"event: changed\ndata: {}\n\n",
    )
    for _ in range(100 * MAX_WAITING):
        buffer.add(RunEvent(at=0, chain_id="JOB", run_id="abc", status="running"))
    assert buffer.take(secrets) == changed

    monkeypatch.setattr("time.monotonic", lambda: 100)
    for status in ("running", "success", "failed"):
        buffer.add(RunEvent(at=0, chain_id="HUSH", run_id="abc", status=status, quiet=True))
    (only,) = buffer.take(secrets).strip().split(b"\n\n")
    assert b'"failed"' in only
    due_at = 100 + buffer.timeout()
    monkeypatch.setattr("time.monotonic", lambda: due_at)
    assert (buffer.take(secrets), buffer.take(secrets)) == (changed, b"")
