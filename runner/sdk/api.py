"""Routes that a plugin adds to the admin API. See docs/reference/extending/route-plugins.md."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol, TypeAlias, TypeVar, get_args

from runner.expressions.values import Json
from runner.sdk.events import RunStatus
from runner.sdk.executor import Result
from runner.sdk.schema import Schema, integer

JSON = "application/json"

IsoTime: TypeAlias = Annotated[str, ("format", "date-time")]
"""An instant as `/api/v1` writes it. A time that is typed `float` is in epoch seconds."""

Access: TypeAlias = Literal["read", "operate", "full"]
"""What a caller may do: look; also start, kill, resume, pause and approve; also change chains."""

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_SEGMENT = re.compile(r"\{\w+\}|[^{}]*")
_QUERY_TYPES = ("string", "integer", "boolean")


# What operations return. The notes in `Annotated` go into the OpenAPI document.


@dataclass
class RunInfo:
    """A run, or a firing that was skipped, as `GET /api/v1/runs` lists it."""

    id: str
    chain: str
    status: RunStatus
    trigger: str
    reason: Annotated[str, "Why it did not succeed, or what a success left undone."] | None
    count: Annotated[int, "How many firings a skip stands for."]
    scheduled_at: IsoTime
    created_at: IsoTime
    started_at: IsoTime | None
    ended_at: IsoTime | None
    seconds: float | None
    cause: str | None
    parent_process: str | None
    item: Annotated[str, "The start of a child run's item."] | None = None
    started_by: Annotated[str, "The user, token or `os:NAME` that asked for it."] | None = None


@dataclass
class CheckInfo:
    """One check of a monitor, as `GET /api/v1/monitors/{id}/checks` lists it."""

    run_id: str
    at: IsoTime
    ok: bool
    code: int | None
    latency_ms: float
    summary: Annotated[str, "The start of the reply."] | None
    error: str | None


@dataclass
class ChainStatus:
    """A chain's definition, with its pause and its counts of runs."""

    id: str
    name: str
    description: str
    document: Mapping[str, Json]
    """The chain as the plan has it. It is not masked, and must not be changed."""
    triggers: Sequence[Mapping[str, Json]]
    """Each trigger's parameters. The same holds for them."""
    paused_at: float | None
    unpaused_at: float | None
    running: int
    queued: int
    successes: int
    failures: int
    last_started_at: float | None
    """When the run that ended last had started."""


@dataclass
class MonitorStatus:
    """A monitor's definition, with when it was made and when it checks next."""

    id: str
    name: str
    settings: Mapping[str, Json]
    """Its entry in `monitors`, with defaults. It is not masked, and must not be changed."""
    created_at: float
    """For a monitor in a file, when the daemon started."""
    next_check_at: float | None


@dataclass
class DaemonInfo:
    """The daemon that answers the request."""

    node_id: str
    started_at: float
    store: str
    """The store's path or URL, without credentials."""


class Admin(Protocol):
    """The operations that a plugin's route may use.

    An unknown chain, monitor, run or marker raises `NotFoundError`. A change is committed when
    its method returns. An error that a handler lets through becomes the response, and so does a
    store that is down. They act as the caller, and find only the chains that the caller may see.
    """

    async def complete(self, marker: str, result: Result) -> None:
        """Give a parked attempt its result.

        An attempt that is still in `run` takes the result when that returns. The first one wins:
        a second one, or one for an attempt that has ended, raises `ConflictError`.
        """

    async def start(self, chain_id: str, values: Mapping[str, Json] | None = None) -> RunInfo:
        """Queue a run with these custom values, whatever the calendars or a pause say.

        Raises `ConflictError` if the chain's backlog is full.
        """

    async def run(self, run_id: str) -> RunInfo:
        """Return a run by its id, or by the start of its id."""

    async def kill(self, run_id: str) -> RunInfo:
        """Kill a run. Raises `ConflictError` if it has ended."""

    async def pause(self, chain_id: str) -> bool:
        """Pause a chain. Returns False if it was paused already."""

    async def unpause(self, chain_id: str) -> bool:
        """End a chain's pause. Returns False if it had none."""

    def find_chain(self, id_or_name: str) -> str:
        """Return a chain's id. Raises `InvalidError` for a name that several chains have."""

    async def chain(self, chain_id: str) -> ChainStatus:
        """Return one chain."""

    async def chains(self) -> list[ChainStatus]:
        """Return all chains that are not monitors, in the plan's order."""

    def monitor_ids(self) -> list[str]:
        """Return the ids of all monitors: those in files, then stored ones, oldest first."""

    async def monitors(self, monitor_ids: Sequence[str]) -> list[MonitorStatus]:
        """Return these monitors, in that order."""

    async def checks(
        self, monitor_id: str, *, offset: int = 0, limit: int = 100
    ) -> list[CheckInfo]:
        """Return a monitor's checks, newest first."""

    async def import_job(
        self, source_format: str, job: Json, job_id: str, *, replace: bool = False
    ) -> None:
        """Convert another scheduler's job as `runner import` does, and store it under an id.

        With `replace` the id must be in the store already, and otherwise it must be free.
        Raises `InvalidError` for a job that cannot be converted or does not load.
        """

    def daemon(self) -> DaemonInfo:
        """Return the daemon that answers."""

    async def check_store(self) -> None:
        """Raise `UnavailableError` while the store is down or full, as `/health` does."""

    async def store_tls(self) -> str | None:
        """Return the TLS version of the store's connection: "" without TLS, None if it is down."""

    def mask(self, data: Json) -> Json:
        """Return a copy without secrets, in keys too. Use it for parts of a document.

        Responses are masked anyway, except for their keys, ids, states and times.
        """


# Routes

OFFSET = integer("How many to leave out first.", minimum=0, default=0)
"""The schema of a listing's `offset` parameter."""


def page_size(default: int, maximum: int = 1000) -> Schema:
    """Return the schema of a listing's `limit` parameter."""
    return integer("The most to return.", minimum=0, maximum=maximum, default=default)


@dataclass(frozen=True)
class Call:
    """A request that has passed the token check and the limits, as its handler gets it."""

    admin: Admin
    path: Mapping[str, str]
    """What the route's `{name}` segments matched."""
    query: Mapping[str, Json]
    """Each parameter that the route declares: its checked value, or its default, or None."""
    body: Json
    """The parsed and checked body. None unless the route declares one."""
    raw_body: bytes
    """The body as it was sent, for checking a signature. Empty unless the route declares one."""
    headers: Mapping[str, str]
    """Named in lower case. Only an open route gets `authorization`."""
    address: str
    """The client's IP address."""


_CallT = TypeVar("_CallT", bound=Call)  # runner's own routes get a subclass
Handler: TypeAlias = Callable[[_CallT], Awaitable[Json]]
"""Returns JSON data, which may hold the results of operations, or a `Reply`."""


@dataclass(frozen=True)
class ApiRoute:
    """A method and a path with their handler. `RouteGroup.route` makes it and explains it."""

    method: str
    path: str
    handler: Handler[Any]
    summary: str
    is_open: bool
    is_long: bool
    query: Mapping[str, Schema]
    body: Schema | None
    status: int
    answer: Schema | None
    media_type: str
    access: Access | None = None
    is_scoped: bool = False

    @property
    def needed_access(self) -> Access:
        return self.access or ("read" if self.method == "GET" else "full")


def plain_error(status: int, message: str) -> dict[str, Json]:
    """Return the body of an error as `/api/v1` writes it."""
    return {"error": message}


@dataclass(eq=False)
class RouteGroup:
    """Routes that share a path prefix and a format for errors."""

    name: str
    """Their tag in the OpenAPI document, and their name in the log."""
    prefix: str | None
    """None stands for `general.api.basePath`."""
    error: Callable[[int, str], dict[str, Json]] = plain_error
    """Makes the body of an error from its status and its message."""
    takes_forms: bool = False
    """Whether a body may be a form as well as JSON."""
    takes_query_token: bool = False
    """Whether the token may also come as `?token=`."""
    routes: list[ApiRoute] = field(default_factory=list)

    def route(
        self,
        line: str,
        summary: str,
        *,
        is_open: bool = False,
        access: Access | None = None,
        is_scoped: bool = False,
        is_long: bool = False,
        query: Mapping[str, Schema] | None = None,
        body: Schema | None = None,
        status: int = 200,
        answer: Schema | None = None,
        media_type: str = JSON,
    ) -> Callable[[Handler[_CallT]], Handler[_CallT]]:
        """Return a decorator that adds a handler for a line such as `POST /jobs/{id}`.

        A route that `is_open` needs no token. Any other needs `access`, by default `read` for GET
        and `full` for the other methods. A caller who is limited to some chains is refused unless
        the route `is_scoped`: it learns of chains only through the operations, which limit them.

        Requests to routes that are marked `is_long` take turns, so that they leave CPU time and
        threads to the runs. Requests are checked against `query` and `body`. `status` is sent with
        the handler's data. `summary`, `answer` and `media_type` describe the route in the OpenAPI
        document.
        """
        method, _, path = line.partition(" ")
        if method not in _METHODS or not path.startswith("/"):
            raise ValueError(f"{line!r} must be one of {', '.join(_METHODS)}, a space and a /path")
        if not all(_SEGMENT.fullmatch(segment) for segment in path.split("/")):
            raise ValueError(f"{line}: a {{name}} must be a whole segment of the path")
        if access not in (None, *get_args(Access)):
            raise ValueError(f"{line}: access must be one of {', '.join(get_args(Access))}")
        for name, schema in (query or {}).items():
            if schema.get("type") not in _QUERY_TYPES:
                raise ValueError(f"{line}: the parameter {name} must be text, integer or boolean")

        def add(handler: Handler[_CallT]) -> Handler[_CallT]:
            details = is_open, is_long, query or {}, body, status, answer, media_type
            self.routes.append(
                ApiRoute(method, path, handler, summary, *details, access, is_scoped)
            )
            return handler

        return add
