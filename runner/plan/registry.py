"""The plugins at hand, by kind and type name."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Literal, TypeAlias, overload

import pluggy

from runner.expressions.function import Function
from runner.expressions.parser import Language
from runner.sdk import hooks
from runner.sdk.api import RouteGroup
from runner.sdk.events import Observer
from runner.sdk.executor import Executor
from runner.sdk.notifier import Notifier
from runner.sdk.plugin import Plugin
from runner.sdk.shorthand import Shorthand
from runner.sdk.trigger import Trigger

Kind: TypeAlias = Literal["trigger", "executor", "notifier"]
KINDS: Mapping[Kind, type[Plugin]] = {
    "trigger": Trigger,
    "executor": Executor,
    "notifier": Notifier,
}

_EXTRAS = {"observers": "observer_", "routes": "routes_", "shorthands": "shorthand_"}
"""The hooks whose results have no type name, each with the prefix of its entry points."""
_PREFIX = re.compile(r"^(@?runnerty[-/])?((trigger|executor|notifier)[-_])?")


def type_key(written: str) -> str:
    """What `@runnerty-trigger-file-watcher`, `file-watcher` and `filewatcher` have in common."""
    return re.sub(r"[-_]", "", _PREFIX.sub("", written.strip().lower()))


@dataclass(frozen=True)
class Provider:
    """An entry point that has not been imported yet."""

    name: str
    distribution: str
    load: Callable[[], ModuleType | object]
    on_demand: bool = False
    """Its name says what it holds (`executor_http`, `functions`), so it can wait until needed."""


class Registry:
    def __init__(self, providers: Iterable[Provider]) -> None:
        self.failures: dict[Provider, str] = {}
        self.conflicts: list[str] = []
        self.origins: dict[type[Plugin] | Function, Provider] = {}
        self.language = Language(lambda: self.functions)
        self._extras: dict[str, list[Any]] = {name: [] for name in _EXTRAS}
        self._waiting = list(providers)
        self._types: dict[tuple[Kind, str], Any] = {}
        self._functions: dict[str, Function] = {}
        self._found: dict[tuple[Kind, str], Any] = {}
        self._load(lambda provider: not provider.on_demand)
        # Load whatever an outside plugin could clash with, so that a clash always shows.
        for kind, key in list(self._types):
            self._load_named(kind, key)
        if self._functions:
            self._load(lambda provider: provider.name == "functions")

    @overload
    def find(self, kind: Literal["trigger"], name: str) -> type[Trigger] | None: ...
    @overload
    def find(self, kind: Literal["executor"], name: str) -> type[Executor] | None: ...
    @overload
    def find(self, kind: Literal["notifier"], name: str) -> type[Notifier] | None: ...
    @overload
    def find(self, kind: Kind, name: str) -> type[Plugin] | None: ...
    def find(self, kind: Kind, name: str) -> Any:
        if (kind, name) not in self._found:
            key = type_key(name)
            self._load_named(kind, key)
            if (kind, key) not in self._types:
                self.all(kind)  # it may be an alias
            self._found[kind, name] = self._types.get((kind, key))
        return self._found[kind, name]

    def all(self, kind: Kind) -> list[Any]:
        self._load(lambda provider: provider.name.startswith(f"{kind}_"))
        return list(dict.fromkeys(found for (of, _), found in self._types.items() if of == kind))

    @cached_property
    def functions(self) -> Mapping[str, Function]:
        self._load(lambda provider: provider.name == "functions")
        return self._functions

    def observers(self) -> list[type[Observer]]:
        return self._extra("observers")

    def routes(self) -> list[RouteGroup]:
        return self._extra("routes")

    def shorthands(self) -> list[type[Shorthand]]:
        return self._extra("shorthands")

    def _extra(self, name: str) -> list[Any]:
        self._load(lambda provider: provider.name.startswith(_EXTRAS[name]))
        return list(self._extras[name])

    def failure_of(self, type_name: str) -> str | None:
        """Why the plugin that seems to be meant by a type name could not be imported."""
        key = type_key(type_name)
        for provider, error in self.failures.items():
            if key and key in re.sub(
                r"[-_]", "", f"{provider.name} {provider.distribution}".lower()
            ):
                return f"the plugin {provider.name} failed to load: {error}"
        return None

    def _load_named(self, kind: Kind, key: str) -> None:
        self._load(lambda p: p.name.startswith(f"{kind}_") and type_key(p.name) == key)

    def _load(self, is_wanted: Callable[[Provider], bool]) -> None:
        for provider in [provider for provider in self._waiting if is_wanted(provider)]:
            try:
                self._register(provider)
            except (Exception, SystemExit) as error:
                self.failures[provider] = f"{type(error).__name__}: {error}"
            self._waiting = [other for other in self._waiting if other is not provider]

    def _register(self, provider: Provider) -> None:
        # A manager for each, so that a broken plugin cannot spoil the answers of the others.
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(provider.load())
        manager.check_pending()
        for kind, base in KINDS.items():
            for provided in getattr(manager.hook, f"runner_{kind}s")():
                for plugin in provided:
                    if not issubclass(plugin, base):
                        raise TypeError(f"{plugin.__name__} is not a {base.__name__}")
                    for name in (plugin.type, *plugin.aliases):
                        key = kind, type_key(name)
                        self._claim(self._types, key, plugin, provider, f"{kind} type {name!r}")
        for name, found in self._extras.items():
            for provided in getattr(manager.hook, f"runner_{name}")():
                found += provided
        for provided in manager.hook.runner_functions():
            for function in provided:
                for name in function.names:
                    self._claim(self._functions, name, function, provider, f"function @{name}")

    def _claim(self, taken: dict[Any, Any], key: Any, by: Any, source: Provider, what: str) -> None:
        self.origins.setdefault(by, source)
        holder = taken.setdefault(key, by)
        if holder is not by:
            first = self.origins[holder]
            self.conflicts.append(
                f"two plugins provide the {what}: {first.name} from {first.distribution} and"
                f" {source.name} from {source.distribution}; uninstall one"
            )
