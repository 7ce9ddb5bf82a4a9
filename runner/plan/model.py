"""A loaded project: what the engine knows of the config and the plan."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar, dataclass_transform

from runner.expressions.conditions import Condition
from runner.expressions.secrets import Secrets
from runner.expressions.template import Compiled
from runner.expressions.values import Json, as_number
from runner.plan.chain_parameters import Parameter
from runner.plan.listeners import Api, Server
from runner.plan.problems import Problem
from runner.plan.registry import Kind, Registry
from runner.plan.source.positions import Place
from runner.plan.values.concealer import Concealer
from runner.sdk.plugin import Keys
from runner.sdk.trigger import OnBlocked, Overlap, Trigger
from runner.timing.durations import parse_duration
from runner.timing.gate import Calendars

T = TypeVar("T")

Notifications: TypeAlias = Mapping[str, list[dict[str, Json]]]
"""By event, as written: they are stored that way and evaluated when they are sent."""

DEFAULT_GROUP = "default"

_SECONDS_KEYS = ("timeout_value", "max_time", "check_delay")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _numerous(*, eq: bool = True) -> Callable[[type[T]], type[T]]:
    """A dataclass that only the type checker keeps frozen. A frozen one is far slower to make."""
    return dataclass(eq=eq, slots=True)


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """How often a failed process or run is tried again, and the wait in seconds before each try."""

    count: int = 0
    delay: float = 0
    backoff: float = 1


@dataclass(frozen=True, slots=True)
class OutputFile:
    """An entry of a process's `output`: a file that is written after each attempt."""

    file_name: Compiled
    lines: Compiled
    append: bool
    max_bytes: int | None


@dataclass(frozen=True, slots=True)
class OutputShare:
    """An entry of a process's `output_share`: it sets the shared value `<key>_<name>`."""

    key: Compiled
    name: Compiled
    value: Compiled


@dataclass(frozen=True, slots=True)
class PoolUse:
    """The share of a pool that a run or an attempt takes. A named queue is a pool of one."""

    kind: Literal["pool", "queue", "process-queue"]
    """Each kind has its own names."""
    name: Compiled
    weight: int = 1


@dataclass(frozen=True, slots=True)
class Repeat:
    """A process's `repeat`. With no `until`, it runs until it succeeds. Times are seconds."""

    until: Condition | None
    every: float
    deadline: float | None


@dataclass(frozen=True, slots=True)
class ForEach:
    """A process's `for_each`: the list, and the process as it runs for one item."""

    items: Compiled
    digest: str
    """Of the list as it is written, by which a later plan is seen to have changed it."""
    max_parallel: int
    each: "Process"


@_numerous()
class Process:
    """One step of a chain: what to execute, when it may start, and what follows a failure."""

    id: str
    name: str
    index: int
    keys: Keys
    """Where it is in its chain's document."""
    executor: str
    """It is "" for a call."""
    parameters: dict[Compiled, Compiled]
    has_calls: bool
    """Whether `parameters` need evaluating."""
    condition: Condition | None
    retries: RetryPolicy
    timeout: float | None
    timeout_fails: bool
    action_on_fail: Literal["abort", "continue", "retry"]
    failure_counts: bool
    fail_on_child_fail: bool
    rerun_if_lost: bool
    notify_only_last_fail: bool
    pools: tuple[PoolUse, ...]
    priority: float
    worker_group: str
    circuit: str | None
    outputs: tuple[OutputFile, ...]
    shares: tuple[OutputShare, ...]
    iterates_over: str | None
    output_filter: Condition | None
    output_order: tuple[tuple[str, bool], ...]
    """Field names, each with whether it descends."""
    notifications: Notifications
    call: str | None
    """The id of the chain that it runs, with `arguments` as that chain's parameters."""
    arguments: Mapping[str, Compiled]
    for_each: ForEach | None
    repeat: Repeat | None
    reruns_on_resume: bool
    is_final: bool
    """Whether it is in the chain's `finally`."""
    keeps_result: bool = False
    has_readers: bool = False
    """Whether `@RESULT` names it. It may keep its result for its own use too."""

    @property
    def delegates(self) -> bool:
        """Whether child runs do its work, and no executor."""
        return self.call is not None or self.for_each is not None


@dataclass(frozen=True, slots=True)
class CalendarRule:
    """The names of the calendars that allow firings, and of those that block them."""

    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.enable or self.disable)


@dataclass(frozen=True, slots=True)
class AlertPolicy:
    """When a chain that fails or is overdue sends an alert. Times are seconds."""

    after_failures: int = 1
    repeat_after: float | None = None
    overdue: float | None = None
    expect_every: float | None = None
    finish_by: float | None = None
    """A time of day, in seconds after midnight."""


@dataclass(frozen=True, slots=True)
class Cause:
    """An entry of `depends_chains`: a chain to follow or, with a process, to be a child of."""

    chain: str
    process: str | None = None


class _WithCaches:
    """Gives a class with slots a place for `cached_property`, and for weak references."""


# With slots, since an instance with over 30 attributes in its dict takes 1.5 KB.
@_numerous(eq=False)
class Chain(_WithCaches):
    """The definition of a chain: all that a run needs. Its triggers are in `Project.triggers`."""

    document: dict[str, Json]
    """What it was built from, defaults included. The store keeps this for each version."""
    id: str
    name: str
    description: str
    processes: Mapping[str, Process]
    """Those of `finally` come last."""
    parameters: Mapping[str, Parameter]
    result: Compiled
    timeout: float | None
    causes: tuple[Cause, ...]
    iterable: Literal["serie", "parallel"] | None
    abort_serie_on_error: bool
    input: str | Mapping[str, str]
    """The name for the whole item, or for each local name the item's field."""
    input_literals: Mapping[str, Compiled]
    custom_values: Mapping[str, Compiled]
    exec_id: Compiled
    queue: str | None
    pools: tuple[PoolUse, ...]
    """Its named queue is one of them."""
    priority: float
    overlap: Overlap | None
    max_concurrent_runs: int
    max_parallel_items: int
    """If it is iterable, how many items run at once."""
    max_queued_runs: int
    retries: RetryPolicy
    zone: tzinfo
    calendars: CalendarRule
    notifications: Notifications
    alerts: AlertPolicy | None
    retention: float | None
    quiet: bool
    same_node: bool
    children: "tuple[Chain, ...] | None" = ()
    """Its child chains and those that it calls. None for a version of store format 0001."""
    error: str | None = None
    """Why a stored version no longer compiles. It then has only the outline of its processes."""

    @cached_property
    def has_finally(self) -> bool:
        return any(process.is_final for process in self.processes.values())

    @cached_property
    def cleans_up(self) -> bool:
        """Whether it or a chain below it has a `finally`."""
        return self.has_finally or any(child.cleans_up for child in self.children or ())

    @cached_property
    def item_chains(self) -> "Mapping[str, Chain]":
        """For each process with a `for_each`, the chain of that one process that an item runs."""
        return {
            process.id: replace(
                self,
                processes={process.id: process.for_each.each},
                result=None,
                timeout=None,
                iterable=None,
                queue=None,
                pools=(),
                retries=RetryPolicy(),
                notifications={},
                alerts=None,
                quiet=True,
            )
            for process in self.processes.values()
            if process.for_each
        }

    @cached_property
    def version(self) -> str:
        """A digest of its document and those of its descendants."""
        children = None if self.children is None else [child.version for child in self.children]
        spelt = json.dumps([self.document, children])
        return hashlib.blake2b(spelt.encode(), digest_size=12).hexdigest()


@_numerous()
class TriggerEntry:
    """An entry of a chain's `triggers`. Equal entries behave alike, so a reload keeps them."""

    chain: str
    id: str
    key: str
    """Names its state and its runs: the id, then `id#2` if the chain lists that id again."""
    type: str
    parameters: Mapping[str, Json]
    zone: tzinfo
    calendars: CalendarRule
    """The chain's and its own together."""
    on_blocked: OnBlocked
    trigger: Trigger = field(compare=False)
    when: Condition | None = field(compare=False)
    written: Mapping[str, Json] = field(default_factory=dict, compare=False)
    """Its parameters before evaluation, which say what it is without holding a secret."""
    idempotency_key: Compiled = field(default=None, compare=False)
    """Gives the key of a firing from its values."""


@_numerous()
class ConfigEntry:
    """An entry of the config's `executors`, `notifiers` or `triggers`."""

    id: str
    type: str | None
    parameters: Mapping[str, Json]
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True)
class CircuitLimits:
    """When a circuit opens, and for how long. The defaults are Sc4ry's, and times are seconds."""

    max_failure_count: int = 5
    max_timeout_count: int = 5
    max_overtime_count: int = 3
    timeout: bool = False
    timeout_value: float = 20
    max_time: float = 10
    check_delay: float = 30

    @classmethod
    def of(cls, settings: Mapping[str, Json]) -> "CircuitLimits":
        """Return the limits that these settings give. Other keys are ignored."""
        given = {
            field.name: settings[field.name] for field in fields(cls) if field.name in settings
        }
        given |= {key: _seconds(given[key]) for key in _SECONDS_KEYS if key in given}
        return cls(**given)


def _seconds(written: Json) -> float:
    number = as_number(written)
    return parse_duration(written) if number is None else number


@dataclass(frozen=True)
class Circuit:
    """A circuit breaker as the config describes it. Its state is in the store."""

    id: str
    limits: CircuitLimits
    codes: frozenset[int]
    errors: tuple[str, ...]
    ignores_other_errors: bool
    notifications: tuple[dict[str, Json], ...]
    notifications_place: Place

    def counts(self, code: int | None, error: str) -> bool:
        """Return whether a failure counts against it. With nothing listed, every failure does."""
        if not (self.codes or self.errors):
            return True
        return code in self.codes or any(text in error for text in self.errors)


@dataclass(frozen=True)
class Config:
    """config.json, checked and evaluated, with its defaults filled in."""

    place: Place
    folder: Path
    """Where the config is, or the working directory."""
    state_folder: Path
    store_url: str
    entries: Mapping[Kind, Mapping[str, ConfigEntry]]
    global_values: Mapping[str, Json]
    circuits: Mapping[str, Circuit]
    servers: Mapping[str, Server]
    api: Api | None
    zone: tzinfo | None
    max_parallel_processes: int
    max_parallel_requests: int
    node_timeout: float
    """How long a node of a cluster may be silent before the others take over its work."""
    worker_groups: tuple[str, ...]
    """Those that a daemon of a cluster serves."""
    shutdown_timeout: float | None
    retention: float
    public_url: str
    """Where people reach the web UI, or ""."""
    document: Mapping[str, Json]
    """Evaluated, for the parts that their own modules read: calendars, circuits, defaults."""

    @property
    def general(self) -> Mapping[str, Json]:
        return self.document.get("general", {})  # type: ignore[no-any-return]

    @property
    def pools(self) -> Mapping[str, int]:
        """The size of each pool, by name."""
        return self.document.get("pools", {})  # type: ignore[no-any-return]

    def entry(self, kind: Kind, entry_id: str) -> ConfigEntry:
        """Return the entry with this id. An id that is not listed is taken as a type name."""
        return self.entries[kind].get(entry_id) or ConfigEntry(entry_id, entry_id, {})


@dataclass(frozen=True)
class Project:
    """The config, the chains and the plugins of one load. A reload replaces it whole."""

    config: Config
    registry: Registry
    secrets: Secrets
    zone: tzinfo
    """For chains that name none."""
    chains: Mapping[str, Chain] = field(default_factory=dict)
    triggers: Mapping[str, tuple[TriggerEntry, ...]] = field(default_factory=dict)
    """By chain."""
    places: Mapping[str, Place] = field(default_factory=dict)
    """Where each chain is written."""
    self_contained: frozenset[str] = frozenset()
    """Chains whose checks gave no warning and whose triggers have no route and no call."""
    stored_ids: frozenset[str] = frozenset()
    """Chains that are kept in the store, not in files."""
    switched_off: frozenset[str] = frozenset()
    """Chains that are written, but disabled or in a namespace that is left out."""
    monitors: Mapping[str, Json] = field(default_factory=dict)
    """The entries, with their defaults, that the chains of these ids were made from."""
    calendars: Calendars = field(default_factory=Calendars)
    files: tuple[Path, ...] = ()
    """The config, plan and chain files that it was read from."""
    loaded_at: float = 0
    """When reading them began."""
    warnings: tuple[Problem, ...] = ()

    @cached_property
    def concealer(self) -> Concealer:
        return Concealer(self.config.document, self.secrets)

    @cached_property
    def global_values(self) -> Mapping[str, Json]:
        return {**self.config.global_values, **self.concealer.values}

    @cached_property
    def followers(self) -> Mapping[Cause, list[Chain]]:
        """The dependent chains of each chain, and the child chains of each process."""
        found: dict[Cause, list[Chain]] = {}
        for chain in self.chains.values():
            for cause in chain.causes:
                found.setdefault(cause, []).append(chain)
        return found

    @cached_property
    def shared_names(self) -> frozenset[str]:
        """What `output_share` may set. A trigger cannot supply these, even before they are set."""
        return frozenset(
            f"{share.key}_{share.name}"
            for chain in self.chains.values()
            for process in chain.processes.values()
            for share in process.shares
            if isinstance(share.key, str) and isinstance(share.name, str)
        )
