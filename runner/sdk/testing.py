"""Testing a plugin with no daemon, store or plan. See docs/reference/extending/plugins.md."""

import asyncio
import contextlib
import json
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from runner.expressions import lost_marks
from runner.expressions.values import Json, Outside, flatten, join, pieces
from runner.sdk.executor import Executor, Parked, Result, StopReason, Stream
from runner.sdk.http import Reply, Request
from runner.sdk.notifier import Notice, Notifier, attached_paths
from runner.sdk.plugin import Parameters, Plugin
from runner.sdk.trigger import Outcome, StateChanges, Trigger
from runner.sdk.validation import Validator


def outside(value: Json) -> str:
    """What `@GV(name)` gives for a value from outside. Put it into other text with `join`."""
    return join([Outside(value)])


def _failing_on_lost_marks(parameters: Parameters) -> contextlib.AbstractContextManager[None]:
    parts = [piece for leaf in flatten(dict(parameters)).values() for piece in pieces(leaf)]
    written = "\0".join(piece for piece in parts if isinstance(piece, str))
    texts = (piece.text for piece in parts if isinstance(piece, Outside))
    return lost_marks.raising(text for text in texts if text not in written)


def _check(plugin: type[Plugin], parameters: Parameters) -> None:
    Validator(plugin.schema).check(dict(parameters))


def _change(state: dict[str, Json], changes: StateChanges) -> None:
    for key, value in json.loads(json.dumps(dict(changes))).items():
        if value is None:
            state.pop(key, None)
        else:
            state[key] = value


@dataclass(frozen=True)
class Fired:
    """What a trigger passed to `fire`."""

    values: Mapping[str, Json]
    key: str | None
    scheduled_at: float | None


class TriggerBench:
    """A trigger with a context that keeps its firings in a list. Runs succeed at once."""

    def __init__(
        self,
        plugin: type[Trigger],
        parameters: Parameters,
        *,
        state: Mapping[str, Json] | None = None,
        zone: tzinfo = UTC,
    ) -> None:
        """Pass an earlier bench's `state` to act out a restart."""
        _check(plugin, parameters)
        self.chain_id = "test"
        self.log = logging.getLogger("runner.trigger")
        self.own_folder = Path(tempfile.gettempdir(), ".runner")
        self.state = dict(state or {})
        self.firings: list[Fired] = []
        self.refusing = False
        """While set, firings are refused, as when the backlog is full."""
        self.chains: Any = None
        """Set it to a stand-in for `runner.sdk.chains.Chains`, if the trigger follows any."""
        self.problem: str | None = None
        """What the trigger last passed to `report`."""
        self.trigger = plugin(parameters, zone)
        self.trigger.context = self
        self._fired = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["TriggerBench"]:
        task = self._task = asyncio.create_task(self.trigger.run())
        task.add_done_callback(lambda _: self._fired.set())
        try:
            yield self
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def wait_for_firings(self, count: int, timeout: float = 10) -> list[Fired]:
        """Raises what the trigger raised, if it crashes first."""
        async with asyncio.timeout(timeout):
            while len(self.firings) < count:
                if self._task and self._task.done():
                    self._task.result()
                self._fired.clear()
                await self._fired.wait()
        return list(self.firings)

    async def request(
        self,
        data: Json = None,
        *,
        method: str = "POST",
        path: str = "/",
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Call `on_request` as a server does for a JSON body."""
        body = b"" if data is None else json.dumps(data).encode()
        named = {name.lower(): value for name, value in (headers or {}).items()}
        values = (data if isinstance(data, dict) else {}) | {"REQUEST_BODY": body.decode()}
        request = Request(
            method, path, named, {}, {}, body, data, values, named.get("idempotency-key")
        )
        return await self.trigger.on_request(request)

    async def fire(
        self,
        values: Mapping[str, Json] | None = None,
        *,
        key: str | None = None,
        scheduled_at: float | None = None,
        state: StateChanges | None = None,
        fallbacks: Mapping[str, Json] | None = None,
        headers: Mapping[str, Json] | None = None,
        traceparent: str | None = None,
        started_by: str | None = None,
    ) -> Outcome:
        await asyncio.sleep(0)
        if self.refusing:
            return Outcome("refused", reason="the backlog is full", backlog_full=True)
        await self.save(state or {})
        for number, earlier in enumerate(self.firings, 1):
            if key is not None and earlier.key == key:
                return Outcome("duplicate", f"{number:012x}", "success")
        stored = json.loads(json.dumps({**(headers or {}), **(fallbacks or {}), **(values or {})}))
        self.firings.append(Fired(stored, key, scheduled_at))
        self._fired.set()
        return Outcome("accepted", f"{len(self.firings):012x}", "running")

    async def save(self, state: StateChanges) -> None:
        _change(self.state, state)

    def report(self, problem: str | None) -> None:
        self.problem = problem

    async def wait(self, run_id: str, timeout: float | None = None) -> Outcome:
        return Outcome("accepted", run_id, "success")

    async def evaluate(self, written: Json, run_id: str) -> Json:
        """There is no run, so calls stay as they are written."""
        return written


@dataclass
class Tried:
    """An executor's attempt and, once it has run, its result and output."""

    parameters: Parameters
    zone: tzinfo = UTC
    result: Result = field(default_factory=Result)
    started_at: float = field(default_factory=time.time)
    marker: str = "test.1"
    run_id: str = "test"
    chain_id: str = "test"
    process_id: str = "test"
    log: logging.Logger = field(default_factory=lambda: logging.getLogger("runner.executor"))
    stop_reason: StopReason | None = None
    traceparent: str | None = None
    state: dict[str, Json] = field(default_factory=dict)
    parked: Parked | None = None
    """What the executor returned in place of a result."""
    written: dict[str, bytes] = field(default_factory=lambda: {"stdout": b"", "stderr": b""})

    @property
    def output(self) -> "Tried":
        return self

    def write(self, stream: Stream, data: bytes) -> bool:
        self.written[stream] += data
        return True

    async def drain(self) -> None:
        return

    def text(self, stream: Stream = "stdout") -> str:
        return self.written[stream].decode(errors="replace")

    async def save(self, state: StateChanges) -> None:
        _change(self.state, state)

    def render(self, template: str, values: Mapping[str, Json]) -> str:
        """There is no run, so calls stay as they are written."""
        return template

    def spawned(self, pid: int) -> None:
        return


async def try_executor(
    plugin: type[Executor], parameters: Parameters, *, state: Mapping[str, Json] | None = None
) -> Tried:
    """Check the parameters and call `run` once. What the executor raises reaches the caller.

    Pass the `state` of an attempt that parked to act out its waking.
    """
    _check(plugin, parameters)
    plugin.check(parameters)
    attempt = Tried(parameters, state=dict(state or {}))
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_failing_on_lost_marks(parameters))
        executor = plugin()
        stack.push_async_callback(executor.close)
        returned = await executor.run(attempt)
    if isinstance(returned, Parked):
        attempt.parked = returned
        await attempt.save(returned.state)
    else:
        attempt.result = returned
    return attempt


def _opened(path: str) -> BinaryIO:
    return open(path, "rb")


async def try_notifier(plugin: type[Notifier], parameters: Parameters, **facts: Any) -> None:
    """Check the parameters and send one notice, by default of a failed chain."""
    _check(plugin, parameters)
    plugin.check(parameters)
    facts = {
        "id": "0" * 16,
        "event": "on_fail",
        "at": "2030-01-01T00:00:00+00:00",
        "chain": "test",
    } | facts
    title = f"Chain {facts['chain']} failed"
    message = parameters.get("message", title)
    paths = attached_paths(parameters.get(plugin.file_key or ""))
    files = [partial(_opened, path) for path in paths]
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_failing_on_lost_marks(parameters))
        notifier = plugin()
        stack.push_async_callback(notifier.close)
        await notifier.send(Notice(facts["event"], parameters, title, message, facts, str, files))
