"""The hooks through which a package in the `runner` entry-point group adds to runner."""

from collections.abc import Sequence

import pluggy

from runner.expressions.function import Function
from runner.sdk.api import RouteGroup
from runner.sdk.events import Observer
from runner.sdk.executor import Executor
from runner.sdk.notifier import Notifier
from runner.sdk.shorthand import Shorthand
from runner.sdk.trigger import Trigger

PROJECT = "runner"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def runner_triggers() -> Sequence[type[Trigger]]:
    """The trigger classes that the package provides."""
    return ()


@_hookspec
def runner_executors() -> Sequence[type[Executor]]:
    """The executor classes that the package provides."""
    return ()


@_hookspec
def runner_notifiers() -> Sequence[type[Notifier]]:
    """The notifier classes that the package provides."""
    return ()


@_hookspec
def runner_functions() -> Sequence[Function]:
    """The expression functions that the package provides, made with `@function`."""
    return ()


@_hookspec
def runner_observers() -> Sequence[type[Observer]]:
    """The classes that hear of every run and attempt."""
    return ()


@_hookspec
def runner_routes() -> Sequence[RouteGroup]:
    """The routes that the package adds to the admin API."""
    return ()


@_hookspec
def runner_shorthands() -> Sequence[type[Shorthand]]:
    """The short ways to write a chain that the package provides."""
    return ()
