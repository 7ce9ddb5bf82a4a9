"""All that a plugin may import. See docs/reference/extending/plugins.md."""

from runner.expressions.data import parse_json
from runner.expressions.function import Function, function
from runner.expressions.scope import Scope
from runner.expressions.values import (
    MAX_VALUE_BYTES,
    Json,
    Outside,
    Piece,
    Text,
    authored,
    has_secret,
    is_data,
    is_outside,
    join,
    pieces,
    show,
    to_json,
    typed,
)
from runner.sdk import schema
from runner.sdk.command import Command, Exit, Limits
from runner.sdk.errors import (
    AdminError,
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    UnavailableError,
)
from runner.sdk.events import AttemptEvent, Observer, RunEvent
from runner.sdk.executor import (
    Attempt,
    Executor,
    Output,
    Parked,
    Question,
    Result,
    StopReason,
    Stream,
)
from runner.sdk.helpers.paths import confined_path
from runner.sdk.helpers.process import describe_exit, run_command, run_process
from runner.sdk.hooks import hookimpl
from runner.sdk.http import Reply, Request, Route
from runner.sdk.notifier import (
    Notice,
    Notifier,
    RetryLaterError,
    UndeliverableError,
    attached_paths,
)
from runner.sdk.plugin import Advice, ParameterError, Parameters, check_installed, require
from runner.sdk.shorthand import Expansion, Shorthand
from runner.sdk.trigger import Outcome, StateChanges, Trigger, TriggerContext
from runner.timing.durations import parse_duration, parse_size
from runner.timing.instants import iso, iso_millis, parse_instant, parse_zone

__all__ = [
    "MAX_VALUE_BYTES",
    "AdminError",
    "Advice",
    "Attempt",
    "AttemptEvent",
    "Command",
    "ConflictError",
    "Executor",
    "Exit",
    "Expansion",
    "ForbiddenError",
    "Function",
    "InvalidError",
    "Json",
    "Limits",
    "NotFoundError",
    "Notice",
    "Notifier",
    "Observer",
    "Outcome",
    "Output",
    "Outside",
    "ParameterError",
    "Parameters",
    "Parked",
    "Piece",
    "Question",
    "Reply",
    "Request",
    "Result",
    "RetryLaterError",
    "Route",
    "RunEvent",
    "Scope",
    "Shorthand",
    "StateChanges",
    "StopReason",
    "Stream",
    "Text",
    "Trigger",
    "TriggerContext",
    "UnavailableError",
    "UndeliverableError",
    "attached_paths",
    "authored",
    "check_installed",
    "confined_path",
    "describe_exit",
    "function",
    "has_secret",
    "hookimpl",
    "is_data",
    "is_outside",
    "iso",
    "iso_millis",
    "join",
    "parse_duration",
    "parse_instant",
    "parse_json",
    "parse_size",
    "parse_zone",
    "pieces",
    "require",
    "run_command",
    "run_process",
    "schema",
    "show",
    "to_json",
    "typed",
]
