"""The hooks through which a package in the `runner` entry-point group adds to runner.

The entry point's name decides when the package is imported: see `runner.plan.registry`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pluggy

from runner.expressions.function import Function
from runner.sdk.events import Observer
from runner.sdk.executor import Executor
from runner.sdk.notifier import Notifier
from runner.sdk.plugin import Advice
from runner.sdk.shorthand import Shorthand
from runner.sdk.trigger import Trigger

if TYPE_CHECKING:  # its dataclasses would add to every start
    from runner.sdk.api import RouteGroup

PROJECT = "runner"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def runner_triggers() -> Sequence[type[Trigger]]:
    """Return the trigger classes that the package provides."""
    return ()


@_hookspec
def runner_executors() -> Sequence[type[Executor]]:
    """Return the executor classes that the package provides."""
    return ()


@_hookspec
def runner_notifiers() -> Sequence[type[Notifier]]:
    """Return the notifier classes that the package provides."""
    return ()


@_hookspec
def runner_functions() -> Sequence[Function]:
    """Return the expression functions that the package provides, made with `@function`."""
    return ()


@_hookspec
def runner_observers() -> Sequence[type[Observer]]:
    """Return the classes that hear of every run and attempt."""
    return ()


@_hookspec
def runner_routes() -> Sequence["RouteGroup"]:
    """Return the routes that the package adds to the admin API."""
    return ()


@_hookspec
def runner_shorthands() -> Sequence[type[Shorthand]]:
    """Return the shorthand classes that the package provides."""
    return ()


@_hookspec
def runner_advice() -> Sequence[Advice]:
    """Return what to use in place of types that runner does not have."""
    return ()
