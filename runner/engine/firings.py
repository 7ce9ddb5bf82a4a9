"""Firings, and what can be settled about one before it takes a turn in the store."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from runner.engine.parameters import bind
from runner.engine.run_state import Inputs, RunState
from runner.engine.values.latest import Latest
from runner.engine.values.scope import RunScope
from runner.expressions.conditions import holds
from runner.expressions.scope import Scope
from runner.expressions.stored import to_stored
from runner.expressions.template import Call, Template
from runner.expressions.values import Json, flatten, show
from runner.plan.chain_parameters import InvalidParametersError
from runner.plan.model import Chain, Project, TriggerEntry
from runner.plan.problems import unknown
from runner.plan.values.names import is_built_in
from runner.plan.values.sharing import sharers_of
from runner.rules.flow import with_dependents
from runner.sdk.errors import InvalidError
from runner.sdk.trigger import Overlap
from runner.store.queries.runs import RunRow, Status

_MAX_KEY_LENGTH = 200


@dataclass(slots=True)
class Firing:
    """A request for a run of a chain, from a trigger, an operator or another chain."""

    chain: Chain
    trigger: str
    """A trigger's key, or what else started it: `manual`, `forced`, `dependency`."""
    inputs: Inputs = field(default_factory=Inputs)
    key: str | None = None
    """A second firing of this trigger with the same key starts nothing."""
    scheduled_at: float | None = None
    overlap: Overlap = "queue"
    """The rule to apply if the chain has none of its own."""
    blocked: str | None = None
    """Why a calendar forbids it."""
    waits_if_blocked: bool = False
    """Blocked or paused, it is kept until it may run, and not skipped."""
    obeys_pause: bool = True
    is_backfill: bool = False
    """It waits for its turn whatever the overlap rule says, and nothing replaces it."""
    pinned: str = ""
    cause: str | None = None
    """The id of the run whose success it follows."""
    traceparent: str | None = None
    started_by: str | None = None
    not_before: float | None = None
    """It is held until then."""
    is_screened: bool = False
    is_ignored: bool = False
    """It fails its trigger's `when`."""
    fault: str | None = None
    """Why its values can never start a run."""
    field_at_fault: str | None = None
    """Set if the fault is the sender's."""
    run_id: str | None = None
    """Set once expressions may have read it."""

    @property
    def is_by_hand(self) -> bool:
        return not (self.obeys_pause or self.is_backfill)

    def row(self, status: Status, now: float) -> RunRow:
        return RunRow(
            chain=self.chain.id,
            status=status,
            trigger=self.trigger,
            created_at=now,
            scheduled_at=now if self.scheduled_at is None else self.scheduled_at,
            root_chain=self.chain.id,
            pinned=self.pinned,
            quiet=int(self.chain.quiet),
            cause=self.cause,
            started_by=self.started_by,
            traceparent=self.traceparent,
        )

    def as_run(self, now: float) -> RunState:
        """Return the run that it would be, and hold it to that run's id and time."""
        row = self.row("queued", now)
        self.run_id, self.scheduled_at = row.id, row.scheduled_at
        return RunState(row, self.chain, self.inputs)


@dataclass(frozen=True)
class ManualRun:
    """What an operator asks of a run, by `-f`, by `runner start` or through the API."""

    custom_values: dict[str, Json] | None = None
    input_values: Json = None
    """A list of items, or one object, which is flattened."""
    process: str | None = None
    """Run only this process, whatever it depends on."""
    process_dependents: bool = False
    chain_dependents: bool = True


def trigger_firing(chain: Chain, entry: TriggerEntry, inputs: Inputs | None = None) -> Firing:
    """A trigger's firing, with all that its entry in the plan adds."""
    inputs, parameters = inputs or Inputs(), entry.parameters
    if custom := parameters.get("custom_values"):
        inputs["custom"] = custom
    if given := parameters.get("input_values"):
        items = given if isinstance(given, list) else [given]
        if chain.iterable:
            inputs["items"], inputs["stored_items"] = list(map(to_stored, items)), True
        else:
            inputs["stored_item"] = to_stored(items[0])
    waits = entry.on_blocked == "next" and not entry.trigger.is_timed
    return Firing(chain, entry.key, inputs, overlap=entry.trigger.overlap, waits_if_blocked=waits)


def manual_firing(
    chain: Chain, asked: ManualRun, trigger: str, pinned: str = "", *, started_by: str | None = None
) -> Firing:
    """An operator's firing, which no calendar or pause stops.

    Raises `InvalidError` for what could have no effect, such as an unknown process or name.
    """
    inputs = Inputs()
    _check_names(chain, asked.custom_values or ())
    if asked.custom_values:
        inputs["operator"] = asked.custom_values
    if asked.input_values is not None:
        given = asked.input_values
        items = given if isinstance(given, list) else [flatten(given)]
        if chain.iterable:
            inputs["items"] = items
        elif items:
            inputs["item"] = items[:1]
    else:
        _check_needs_no_item(chain, asked.custom_values or ())
    if asked.process is not None:
        if asked.process not in chain.processes:
            raise InvalidError(unknown(f"process of {chain.id}", asked.process, chain.processes))
        rest = with_dependents(chain, asked.process) if asked.process_dependents else set()
        inputs["only"] = [asked.process, *sorted(rest - {asked.process})]
    if not asked.chain_dependents:
        inputs["alone"] = True
    return Firing(chain, trigger, inputs, obeys_pause=False, pinned=pinned, started_by=started_by)


def needs_screening(chain: Chain, entry: TriggerEntry) -> bool:
    return entry.when is not None or entry.idempotency_key is not None or bool(chain.parameters)


def screen(
    project: Project, entry: TriggerEntry, firing: Firing, shared: Latest, now: float
) -> None:
    """Judge a trigger's firing by its values: its `when`, its parameters and its key.

    The values are anyone's and the expressions may be slow, so callers do this in a thread.
    """
    firing.is_screened = True
    run, invalid = firing.as_run(now), None
    if firing.chain.parameters:
        try:
            bind(project, run, shared=shared)
        except InvalidParametersError as error:
            invalid = error
    scope = RunScope(project, run, shared, before_start=True)
    try:
        # First, so that a ping is ignored, and not refused for lacking the parameters.
        firing.is_ignored = entry.when is not None and not holds(entry.when, scope)
    except ValueError as error:
        firing.fault = scope.secrets.mask(f"its `when` failed: {error}")
    if invalid:
        firing.fault, firing.field_at_fault = str(invalid), invalid.problems[0].path
    elif entry.idempotency_key is not None and not (firing.is_ignored or firing.fault):
        scope.missing.clear()  # which `when` may have added to
        try:
            firing.key = storable_key(_key(entry.idempotency_key, scope))
        except ValueError as error:
            firing.fault = scope.secrets.mask(f"idempotency_key: {error}")
            firing.field_at_fault = "idempotency_key"


def _key(template: Template, scope: Scope) -> str:
    """Evaluate a key. With a part left empty, unrelated requests would pass for repeats."""
    texts = [one if isinstance(one, str) else show(one.evaluate(scope)) for one in template.parts]
    for part, text in zip(template.parts, texts, strict=True):
        if isinstance(part, Call) and not (text or part.function.tolerates_missing):
            raise ValueError(f"{part.source} is missing or empty")
    if not any(texts) or scope.missing:
        raise ValueError("a value that it needs is missing or empty")
    return "".join(texts)


def storable_key(key: str) -> str:
    """Any text as one that both databases can index."""
    if len(key) <= _MAX_KEY_LENGTH and key.isascii() and key.isprintable():
        return key
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()


def _check_names(chain: Chain, names: Iterable[str]) -> None:
    """Refuse an operator's value that would have no effect."""
    declared, problems = {*chain.parameters, *chain.custom_values}, {}
    declared.update(sharers_of(chain).by_name)  # for a run that leaves out the sharer
    for name in names:
        if is_built_in(name):
            hint = ": `runner backfill` runs a chain for a past time" * (name == "SCHEDULED_AT")
            raise InvalidError(f"{name} is a built-in value, and cannot be set{hint}")
        if chain.parameters and name not in declared:
            problems[name] = unknown("parameter", name, declared)
    if problems:
        raise InvalidParametersError(problems, names_them=True)


def _check_needs_no_item(chain: Chain, given: Collection[str]) -> None:
    """Refuse to start an iterable child chain with its fields' names standing in for an item."""
    if chain.iterable and any(cause.process for cause in chain.causes):
        for name in [chain.input] if isinstance(chain.input, str) else chain.input:
            is_computed = isinstance(chain.input_literals.get(name), Template)
            if not (is_computed or name in given or name in chain.custom_values):
                message = f"chain {chain.id} runs for an item, which gives it {name!r}"
                raise InvalidError(f"{message}: pass one in input_values")
