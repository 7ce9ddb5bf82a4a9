"""One circuit, as a decorator and a context manager."""

import asyncio
import contextlib
import functools
import inspect
import logging
import os
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from typing import Any, ParamSpec, TypeVar, cast

from runner.circuits.storage import State, Storage
from runner.plan.model import CircuitLimits
from runner.rules import breaker
from runner.rules.breaker import Call, Counters

log = logging.getLogger("runner.circuits")

P = ParamSpec("P")
T = TypeVar("T")

_entered: ContextVar[tuple[Any, ...]] = ContextVar("entered_circuits", default=())


class CircuitOpenError(RuntimeError):
    """A call was refused because its circuit is open."""

    def __init__(self, circuit: str) -> None:
        super().__init__(f"circuit {circuit} is open")
        self.circuit = circuit


@dataclass(frozen=True)
class Settings:
    """The limits of a circuit, and what it does with exceptions and changes of state."""

    limits: CircuitLimits
    exceptions: tuple[type[BaseException], ...]
    forward_unknown_exceptions: bool
    raise_on_opening: bool
    notifiers: Sequence[Callable[[str, breaker.State], object]]


class Circuit:
    """A circuit breaker, used as a decorator or as a context manager.

    Safe to share between threads and tasks. `Circuits.register` makes one.
    """

    def __init__(self, name: str, settings: Settings, storage: Storage) -> None:
        self.name = name
        self.settings = settings
        self._storage = storage

    @property
    def counters(self) -> Counters:
        return Counters.of(self._storage.change(self.name, lambda state: state)[1])

    @property
    def state(self) -> breaker.State:
        return breaker.state_of(self.counters, self.settings.limits)

    def reset(self) -> None:
        self._change(lambda _: Counters(changed_at=time.time()))

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def guarded(*arguments: P.args, **keywords: P.kwargs) -> Any:
            with self._guard():
                return function(*arguments, **keywords)

        @functools.wraps(function)
        async def guarded_async(*arguments: P.args, **keywords: P.kwargs) -> Any:
            async with self._guard_async():
                return await cast(Any, function(*arguments, **keywords))

        return cast(
            Callable[P, T], guarded_async if inspect.iscoroutinefunction(function) else guarded
        )

    def __enter__(self) -> None:
        guard = self._guard()
        guard.__enter__()
        _entered.set((*_entered.get(), guard))

    def __exit__(self, *raised: Any) -> bool:
        return bool(_leave().__exit__(*raised))

    async def __aenter__(self) -> None:
        guard = self._guard_async()
        await guard.__aenter__()
        _entered.set((*_entered.get(), guard))

    async def __aexit__(self, *raised: Any) -> bool:
        return bool(await _leave().__aexit__(*raised))

    @property
    def _time_limit(self) -> float | None:
        limits = self.settings.limits
        return limits.timeout_value if limits.timeout else None

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        caller, started = self._admit(), time.monotonic()
        try:
            with _alarm(self._time_limit):
                yield
        except BaseException as error:
            if self._finish(caller, started, error):
                raise
        else:
            self._finish(caller, started, None)

    @contextlib.asynccontextmanager
    async def _guard_async(self) -> AsyncIterator[None]:
        async def call(step: Callable[..., T], *arguments: Any) -> T:
            return (
                await asyncio.to_thread(step, *arguments)
                if self._storage.blocks
                else step(*arguments)
            )

        caller, started = await call(self._admit), time.monotonic()
        try:
            async with asyncio.timeout(self._time_limit):
                yield
        except BaseException as error:
            if await call(self._finish, caller, started, error):
                raise
        else:
            await call(self._finish, caller, started, None)

    def _admit(self) -> str:
        limits, caller, now = self.settings.limits, os.urandom(8).hex(), time.time()
        # This process may die in the trial, so another can take it over once it is long overdue.
        lease = limits.check_delay + max(limits.max_time, self._time_limit or 0)
        _, after = self._change(
            lambda counters: breaker.admit(counters, limits, caller, now, lease) or counters
        )
        if breaker.state_of(after, limits) == "open" and after.trial != caller:
            raise CircuitOpenError(self.name)
        return caller

    def _finish(self, caller: str, started: float, error: BaseException | None) -> bool:
        """Record the call. Returns whether its exception goes on to the caller."""
        settings, seconds, now = self.settings, time.monotonic() - started, time.time()
        text = error and f"{type(error).__name__}: {error}".rstrip(": ")[:300]
        call, forwards = cast(Call | None, Call(seconds)), True
        if isinstance(error, TimeoutError) or seconds > (self._time_limit or seconds):
            call = Call(seconds, timeout=True, error=str(text or "timed out"))
        elif isinstance(error, settings.exceptions):
            call = Call(seconds, failure=True, error=str(text))
        elif isinstance(error, Exception) and not settings.forward_unknown_exceptions:
            forwards = False
        elif error is not None:
            call = None
        counters = self._change(
            lambda before: breaker.record(before, settings.limits, caller, now, call)
        )
        was, state = (breaker.state_of(one, settings.limits) for one in counters)
        if settings.raise_on_opening and state == "open" and was != "open":
            raise CircuitOpenError(self.name) from error
        return forwards

    def _change(self, change: Callable[[Counters], Counters]) -> tuple[Counters, Counters]:
        limits = self.settings.limits

        def apply(state: State) -> State:
            return {**vars(change(Counters.of(state))), "limits": asdict(limits)}

        before, after = map(Counters.of, self._storage.change(self.name, apply))
        if (state := breaker.state_of(after, limits)) != breaker.state_of(before, limits):
            for notifier in self.settings.notifiers:
                try:
                    notifier(self.name, state)
                except Exception as error:
                    log.warning("a notifier of circuit %s failed: %r", self.name, error)
        return before, after


def _leave() -> Any:
    *outer, guard = _entered.get()
    _entered.set(tuple(outer))
    return guard


@contextlib.contextmanager
def _alarm(seconds: float | None) -> Iterator[None]:
    """Raise `TimeoutError` in a block that takes too long, if this is the main thread.

    Only a signal can stop blocking code, and only the main thread gets signals.
    """
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    outer = signal.getitimer(signal.ITIMER_REAL)[0]
    if 0 < outer <= seconds:  # an earlier alarm is set, and has to go off as its owner expects
        yield
        return

    def on_alarm(*_: object) -> None:
        raise TimeoutError(f"the call took over {seconds:g} s")

    handler, started = signal.signal(signal.SIGALRM, on_alarm), time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if outer:
            signal.setitimer(signal.ITIMER_REAL, max(outer - (time.monotonic() - started), 0.001))
