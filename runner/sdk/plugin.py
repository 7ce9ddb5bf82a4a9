"""What triggers, executors, notifiers and shorthands have in common."""

import contextlib
import importlib.util
from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, TypeAlias

Parameters: TypeAlias = Mapping[str, Any]
"""A config entry with the plan's keys laid over it, without `id` and `type`."""
Keys: TypeAlias = tuple[str | int, ...]
"""The way to a value in nested JSON, such as `("processes", 0, "exec")`."""


class Plugin:
    """A class that a plan or the config asks for by its type name."""

    type: ClassVar[str]
    """The name that a config entry's `type` gives. Case, `-` and `_` make no difference."""
    aliases: ClassVar[tuple[str, ...]] = ()
    gives_way: ClassVar[bool] = False
    """Whether another plugin with the same type is used instead, where else the two would clash."""
    schema: ClassVar[Mapping[str, Any]] = {"type": "object"}
    """JSON Schema of the parameters. Make it with `runner.sdk.schema`."""


class Advice(NamedTuple):
    """What the error says when a plan asks for a type that no plugin provides."""

    kind: str
    """`trigger`, `executor` or `notifier`."""
    type: str
    instead: str


class ParameterError(ValueError):
    """A mistake in a parameter. `keys` lead to it, so that the report can name its line."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class MissingExtraError(ValueError):
    """An optional library is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} is not installed: pip install 'runner-orchestrator[{extra}]'"
        ) from error


def check_installed(module: str, extra: str) -> None:
    """Raise as `require` does, but do not spend the time to import a library that is there."""
    with contextlib.suppress(ImportError):
        if importlib.util.find_spec(module):
            return
    require(module, extra)
