"""The config's `circuits`, with Sc4ry's keys and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from runner.expressions.values import Json, as_number
from runner.plan.problems import Problems
from runner.plan.schema.plan import reference
from runner.plan.source.positions import Place
from runner.sdk import schema as s
from runner.timing.durations import parse_duration

_SECONDS_KEYS = ("timeout_value", "max_time", "check_delay")

CIRCUIT_SETTINGS = {
    "max_failure_count": s.integer("It opens above this many failures in a row.", minimum=0),
    "max_timeout_count": s.integer("It opens above this many timeouts in a row.", minimum=0),
    "max_overtime_count": s.integer("It opens above this many slow calls in a row.", minimum=0),
    "timeout": s.boolean("Stop a call after `timeout_value`."),
    "timeout_value": s.duration("A number is seconds."),
    "max_time": s.duration("A call that takes longer is slow. A number is seconds."),
    "check_delay": s.duration("How long it stays open before a trial. A number is seconds."),
    "exit_codes": s.array(s.integer(), "The exit codes that count as failures."),
    "statuses": s.array(s.integer(), "The HTTP statuses that count as failures."),
    "errors": s.array(s.text(), "An error that holds one of these texts counts as a failure."),
    "exceptions": s.array(s.text(), "Same as `errors`: an exception's name is part of its error."),
    "forward_unknown_exceptions": s.boolean("If false, other errors count as clean calls."),
    "raise_on_opening": s.boolean("For Python code only: a process fails either way."),
    "notifiers": s.per_use(
        s.array(
            s.either("string", "object", of=reference("notifier")), "Told of each change of state."
        )
    ),
}
_CIRCUIT = s.record(
    {"id": s.identifier("The name that processes use."), **CIRCUIT_SETTINGS},
    additionalProperties=False,
)
CIRCUITS = {
    "description": "Circuit breakers: a list with ids, or an object by name.",
    "type": ["array", "object"],
    "items": {**_CIRCUIT, "required": ["id"]},
    "additionalProperties": _CIRCUIT,
}


@dataclass(frozen=True)
class Limits:
    """Times are in seconds."""

    max_failure_count: int = 5
    max_timeout_count: int = 5
    max_overtime_count: int = 3
    timeout: bool = False
    timeout_value: float = 20
    max_time: float = 10
    check_delay: float = 30

    @classmethod
    def of(cls, settings: Mapping[str, Json]) -> "Limits":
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
    id: str
    limits: Limits
    codes: frozenset[int]
    errors: tuple[str, ...]
    ignores_other_errors: bool
    notifications: tuple[dict[str, Json], ...]
    notifications_place: Place

    def counts(self, code: int | None, error: str) -> bool:
        """With no codes and no errors listed, every failure counts."""
        if not (self.codes or self.errors):
            return True
        return code in self.codes or any(text in error for text in self.errors)


def read_circuits(config: Json, place: Place, problems: Problems) -> dict[str, Circuit]:
    written, defaults = config.get("circuits", []), config.get("defaults", {}).get("circuit", {})
    circuits: dict[str, Circuit] = {}
    for key, own in written.items() if isinstance(written, dict) else enumerate(written):
        here, settings = place / "circuits" / key, defaults | own
        name = key if isinstance(key, str) else own["id"]
        if name in circuits:
            problems.error(here / "id", f"two circuits have the id {name!r}: rename one")
        with problems.at(here):
            circuits[name] = Circuit(
                id=name,
                limits=Limits.of(settings),
                codes=frozenset((*settings.get("exit_codes", ()), *settings.get("statuses", ()))),
                errors=(*settings.get("errors", ()), *settings.get("exceptions", ())),
                ignores_other_errors=settings.get("forward_unknown_exceptions", True),
                notifications=tuple(
                    {"id": one} if isinstance(one, str) else one
                    for one in settings.get("notifiers", ())
                ),
                notifications_place=(here if "notifiers" in own else place / "defaults" / "circuit")
                / "notifiers",
            )
    return circuits
