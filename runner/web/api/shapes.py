"""JSON Schemas of what /api/v1 answers. Tests hold the real answers to them."""

from runner.admin import chains, monitors
from runner.admin.history import STATUSES
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.schema import Schema

TEXT, COUNT, NUMBER, BOOLEAN = s.text(), s.integer(), s.number(), s.boolean()
TIME = s.text(format="date-time")


class _Optional(dict[str, Json]):
    pass


def optional(schema: Schema) -> Schema:
    """A field that may be absent."""
    return _Optional(schema)


def shape(title: str = "", /, **fields: Schema) -> Schema:
    """One with a title becomes a named component of the OpenAPI document."""
    required = [name for name, field in fields.items() if not isinstance(field, _Optional)]
    return s.record(fields, required=required, **({"title": title} if title else {}))


def maybe(schema: Schema) -> Schema:
    """A field that may be null."""
    return {"anyOf": [schema, {"type": "null"}]}


PROBLEM = shape("Problem", file=TEXT, line=maybe(COUNT), path=TEXT, message=TEXT)
ERROR = shape("Error", error=TEXT, problems=optional(s.array(PROBLEM)))
MESSAGE = shape("Message", message=TEXT)
WARNINGS = shape(warnings=s.array(PROBLEM))
REMOVED = shape(id=TEXT)
PAUSE = shape(paused=BOOLEAN, changed=s.boolean("False if it was so already."))

CREDENTIALS = shape(user=TEXT, password=TEXT)
LOGIN_KIND = shape(users=BOOLEAN)
LOGIN = shape(token=TEXT, expires_at=TIME)

INSTANCE = shape(
    "Instance",
    version=TEXT,
    node=TEXT,
    host=TEXT,
    started_at=TIME,
    uptime_seconds=NUMBER,
    store=TEXT,
    cluster=BOOLEAN,
    timezone=TEXT,
    chains=COUNT,
    monitors=COUNT,
    warnings=s.array(TEXT),
    access=s.choice(("read", "full")),
    reload_problems=s.array(TEXT, "Why the last reload failed. Empty when all is well."),
)
NODE = shape(
    "Node",
    id=TEXT,
    role=TEXT,
    state=TEXT,
    host=TEXT,
    pid=COUNT,
    version=TEXT,
    groups=s.array(TEXT),
    running=COUNT,
    started_at=TIME,
)
NODES = shape(nodes=s.array(NODE), groups=s.array(shape(name=TEXT, workers=COUNT, queued=COUNT)))

_TIMED = {"started_at": maybe(TIME), "ended_at": maybe(TIME), "seconds": maybe(NUMBER)}
RUN = shape(
    "Run",
    id=TEXT,
    chain=TEXT,
    status=s.choice(STATUSES),
    trigger=TEXT,
    reason=maybe(TEXT),
    count=s.integer("How many firings a skip stands for."),
    scheduled_at=TIME,
    created_at=TIME,
    cause=maybe(TEXT),
    parent_process=maybe(TEXT),
    **_TIMED,
)
RUNS = shape(runs=s.array(RUN), next=maybe(s.text("Pass it as `before` for the next page.")))
PROCESS = shape(
    "Process",
    id=TEXT,
    name=TEXT,
    executor=TEXT,
    retries=COUNT,
    depends_on=s.array(shape(process=TEXT, test=TEXT)),
)
ATTEMPT = shape(
    "Attempt",
    number=COUNT,
    status=TEXT,
    due_at=TIME,
    code=maybe(COUNT),
    error=maybe(TEXT),
    summary=maybe(TEXT),
    worker_group=TEXT,
    node=maybe(TEXT),
    **_TIMED,
)
PROCESS_IN_RUN = shape(
    "ProcessInRun",
    **PROCESS["properties"],
    status=TEXT,
    error=maybe(TEXT),
    attempts=s.array(ATTEMPT),
)
RUN_IN_FULL = shape(
    "RunInFull",
    **RUN["properties"],
    parent=maybe(TEXT),
    children=s.mapping(COUNT, "How many there are of each status."),
    values=s.mapping(),
    processes=s.array(PROCESS_IN_RUN),
)

_KIND = s.choice(("chain", "monitor"))
_LINKS = s.array(shape(chain=TEXT, process=maybe(TEXT)))
CHAIN = shape(
    "Chain",
    id=TEXT,
    name=TEXT,
    description=TEXT,
    kind=_KIND,
    stored=BOOLEAN,
    state=s.choice(chains.STATES),
    paused=BOOLEAN,
    paused_at=maybe(TIME),
    unpaused_at=maybe(TIME),
    running=COUNT,
    queued=COUNT,
    successes=COUNT,
    failures=COUNT,
    timezone=TEXT,
    triggers=s.array(shape(id=TEXT, type=TEXT, description=TEXT)),
    after=s.array(TEXT),
    next_run=maybe(TIME),
    last_run=maybe(RUN),
    recent=optional(s.array(RUN)),
)
CHAINS = shape(total=COUNT, counts=s.mapping(COUNT, "By state."), chains=s.array(CHAIN))
CHAIN_IN_FULL = shape(
    "ChainInFull",
    **CHAIN["properties"],
    file=maybe(TEXT),
    iterable=maybe(TEXT),
    processes=s.array(PROCESS),
    depends_on=_LINKS,
    followers=_LINKS,
    document=s.mapping(),
)
STORED = shape(stored=s.array(shape(id=TEXT, kind=_KIND, document=s.mapping())))

_OUTCOME = {
    "code": maybe(COUNT),
    "latency_ms": maybe(NUMBER),
    "summary": maybe(s.text("The start of the reply.")),
    "error": maybe(TEXT),
}
MONITOR = shape(
    "Monitor",
    id=TEXT,
    name=TEXT,
    description=TEXT,
    endpoint=TEXT,
    method=TEXT,
    schedule=TEXT,
    stored=BOOLEAN,
    state=s.choice(monitors.STATES),
    uptime=maybe(s.number(minimum=0, maximum=1)),
    checks=COUNT,
    checked_at=maybe(TIME),
    **_OUTCOME,
)
MONITORS = shape(total=COUNT, counts=s.mapping(COUNT, "By state."), monitors=s.array(MONITOR))
MONITOR_IN_FULL = shape(
    "MonitorInFull", **MONITOR["properties"], document=s.mapping(), next_run=maybe(TIME)
)
CHECKS = shape(checks=s.array(shape("Check", run_id=TEXT, at=TIME, ok=BOOLEAN, **_OUTCOME)))

CIRCUIT = shape(
    "Circuit",
    name=TEXT,
    state=s.choice(("closed", "half_open", "open")),
    failure_count=COUNT,
    timeout_count=COUNT,
    overtime_count=COUNT,
    last_error=maybe(TEXT),
    changed_at=maybe(TIME),
    retry_at=maybe(TIME),
    used_by=s.array(TEXT),
    settings=s.mapping(),
)
CIRCUITS = shape(circuits=s.array(CIRCUIT))

FIRING = shape(
    "Firing",
    chain=TEXT,
    at=TIME,
    runs=BOOLEAN,
    reason=maybe(TEXT),
    trigger=TEXT,
    moved_to=optional(TIME),
    moved_from=optional(TIME),
)
FORECAST = shape(
    firings=s.array(FIRING),
    truncated=s.boolean("There were too many: later chains, or later firings, are left out."),
)
BLOCKED_DAYS = shape(days=s.array(shape(date=TEXT, reason=maybe(TEXT), whole_day=BOOLEAN)))
BACKFILL = shape(
    chain=TEXT,
    queued=COUNT,
    already_ran=COUNT,
    beyond_history=COUNT,
    blocked=COUNT,
    ignored=COUNT,
    stopped_at=maybe(s.text("Where the backlog was full.", format="date-time")),
)
PRUNED = shape(runs=COUNT, attempts=COUNT, log_bytes=COUNT, freed_bytes=COUNT)
