"""The JSON Schema of the config's `circuits`, with Sc4ry's keys."""

from runner.plan.schema.plan import reference
from runner.sdk import schema as s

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
