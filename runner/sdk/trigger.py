"""Triggers: what starts a chain."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import ClassVar, Literal, Protocol, TypeAlias

from runner.expressions.values import Json
from runner.sdk.chains import Chains
from runner.sdk.http import Reply, Request, Route
from runner.sdk.plugin import Parameters, Plugin

Overlap: TypeAlias = Literal["queue", "skip", "replace"]
OnBlocked: TypeAlias = Literal["skip", "next", "previous"]
StateChanges: TypeAlias = Mapping[str, Json]
"""Keys of a trigger's state to set. None removes a key."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a firing."""

    status: Literal["accepted", "duplicate", "skipped", "ignored", "invalid", "refused"]
    """`ignored` failed the trigger's `when`. A request is `invalid` if its values do not fit the
    chain's parameters; any other firing is then `skipped`. After `refused` neither the key nor
    the state is kept, so offer the firing again later."""
    run_id: str | None = None
    run_status: str | None = None
    reason: str | None = None
    backlog_full: bool = False
    """The other cause of a refusal is a store that cannot be written."""
    field: str | None = None
    """The first value that made it invalid."""

    def reply(self) -> Reply:
        """Return the standard answer to the request that caused the firing."""
        if self.status == "refused":
            code = 429 if self.backlog_full else 503
            return Reply(code, {"error": self.reason}, {"retry-after": "5"})
        if self.status == "invalid":
            return Reply(400, {"error": self.reason, "field": self.field})
        if self.status == "ignored":
            return Reply(200, {"status": "ignored"})
        if self.run_status == "skipped":
            return Reply(409, {"status": "skipped", "reason": self.reason})
        return Reply(200, {"run_id": self.run_id, "status": self.run_status})


class TriggerContext(Protocol):
    """A trigger's link to its chain."""

    @property
    def chain_id(self) -> str: ...

    @property
    def log(self) -> logging.Logger | logging.LoggerAdapter[logging.Logger]: ...

    @property
    def state(self) -> Mapping[str, Json]:
        """What `fire` and `save` have committed, also before a restart."""

    @property
    def chains(self) -> Chains:
        """The schedules and the successes of the plan's chains."""

    @property
    def own_folder(self) -> Path:
        """Where runner keeps its store. It changes with every run, so never watch it."""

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
        """Offer a firing. When this returns, the run or its skip is on disk, with `state`.

        `values` are outside data for that run alone; `fallbacks` likewise, but they yield to every
        other value of the same name. A `key` that has started a run of this trigger before starts
        nothing, and gives that run. Concurrent calls share one commit and keep their order.
        `headers` come after the fallbacks, and since clients send them unasked, they supply no
        parameter. `traceparent` is the W3C trace context that came with the firing, and
        `started_by` is the name of whoever sent it, if they have proved it.
        """

    async def save(self, state: StateChanges) -> None:
        """Commit state without a firing. Raises `OSError` if the store cannot be written."""

    def report(self, problem: str | None) -> None:
        """Say why the trigger's source is down or, with None, that it is up.

        It shows with the chain and in `/health`. Only a change is logged and stored, so it may be
        called after every poll.
        """

    async def wait(self, run_id: str, timeout: float | None = None) -> Outcome:
        """Wait for a run to end, at most `timeout` seconds, and tell how it stands."""

    async def evaluate(self, written: Json, run_id: str) -> Json:
        """Evaluate a `per_use` parameter with a run's values. Secrets come out masked."""


class Trigger(Plugin):
    """A plugin that starts a chain. There is one instance for each entry in its `triggers`.

    It fires in any of three ways: `run` waits for something, `routes` and `on_request` answer
    HTTP, and `occurrences` names instants.
    """

    implied_by: ClassVar[tuple[str, ...]] = ()
    """Parameters that give this type to a config entry that has none."""
    overlap: ClassVar[Overlap] = "queue"
    """What becomes of a firing while the chain is busy, unless the chain says."""
    on_blocked: ClassVar[OnBlocked] = "skip"
    """What becomes of a firing on a blocked day or in a pause, unless the plan says."""
    obeys_calendars: ClassVar[bool] = True
    route_parameter: ClassVar[str] = "server"
    """The parameter that holds its route: an object with a server's `id`, `method` and `path`.
    A `when` in that object is a condition on firings, like the trigger's own `when`."""
    every_node: bool = True
    """In a cluster, whether `run` is called on every daemon or on one at a time."""
    is_local: bool = False
    """In a cluster, whether its runs need the machine of the daemon that fired."""

    context: TriggerContext
    """Set before `run` or `on_request` is called."""

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        """Read the parameters, with no I/O. A `ValueError` here is a mistake in the plan."""
        self.parameters = parameters
        self.zone = zone

    def describe(self) -> str:
        """Return when it fires, in a few words for people."""
        return self.type

    def supplies(self) -> Collection[str] | None:
        """Return the names of the values that its firings carry, or None if they could be any."""
        return None

    def folders(self) -> Sequence[str]:
        """Return the folders that the plan has it watch or fill.

        A path among its values may lie in one of these, although it is outside data.
        """
        return ()

    async def run(self) -> None:
        """Call `context.fire` whenever due, until cancelled. It is restarted if it raises."""

    async def started(self) -> None:
        """Return once `run` misses nothing. runner waits a few seconds for this at start-up."""

    def routes(self) -> Sequence[Route]:
        """Return the routes that `on_request` answers: by default, the one in `route_parameter`."""
        server = self.parameters.get(self.route_parameter)
        if not isinstance(server, Mapping) or type(self).on_request is Trigger.on_request:
            return ()
        return [Route(server["id"], server.get("method", "post"), server.get("path", "/"))]

    async def on_request(self, request: Request) -> Reply:
        """Answer a request on one of `routes`. The server has already checked the caller."""
        raise NotImplementedError

    def occurrences(self, start: float, end: float) -> Iterator[float]:
        """Yield the instants from `start` up to but not including `end`, ascending.

        `end` may be `inf`. It must be pure. runner then keeps the timer, catches up, forecasts
        and backfills.
        """
        return iter(())

    @property
    def is_timed(self) -> bool:
        return type(self).occurrences is not Trigger.occurrences

    @property
    def is_active(self) -> bool:
        return type(self).run is not Trigger.run
