"""The installed plugins, each imported when it is first needed.

An entry point's name says what it holds: `executor_http`, `functions`, `observer_tracing`. A lookup
imports the entry points of that very name, then those with the same prefix, then all other outside
ones, and stops as soon as it has an answer. An entry point with no such prefix is imported at once.
"""

import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import pluggy

from runner.expressions.function import Function
from runner.expressions.parser import Language
from runner.plan.problems import PlanError, Problem
from runner.sdk import hooks
from runner.sdk.events import Observer
from runner.sdk.executor import POOLS, Executor
from runner.sdk.notifier import Notifier
from runner.sdk.plugin import Plugin
from runner.sdk.shorthand import Shorthand
from runner.sdk.trigger import Trigger

if TYPE_CHECKING:
    from runner.sdk.api import RouteGroup

Kind: TypeAlias = Literal["trigger", "executor", "notifier"]
KINDS: Mapping[Kind, type[Plugin]] = {
    "trigger": Trigger,
    "executor": Executor,
    "notifier": Notifier,
}

_BASES: Mapping[str, type[Plugin]] = dict([*KINDS.items(), ("shorthand", Shorthand)])
"""By entry-point prefix, the classes that are looked up by type name."""
_UNNAMED_HOOKS = {
    "observer": "runner_observers",
    "routes": "runner_routes",
    "advice": "runner_advice",
}
"""By entry-point prefix, the hooks whose results no plan asks for by name."""
_FUNCTIONS = "functions"
_TYPE_PREFIX = re.compile(r"^(@?runnerty[-/])?((trigger|executor|notifier)[-_])?")


def type_key(written: str) -> str:
    """Return what `@runnerty-trigger-file-watcher`, `file-watcher` and `filewatcher` share."""
    return re.sub(r"[-_]", "", _TYPE_PREFIX.sub("", written.strip().lower()))


@dataclass(frozen=True)
class Provider:
    """An entry point in the `runner` group."""

    name: str
    distribution: str
    target: str
    """The module or object that it names. Several entry points may name the same one."""
    load: Callable[[], object]
    is_bundled: bool = False
    """A bundled plugin holds only what its prefix says, so no other lookup has to import it."""

    @cached_property
    def prefix(self) -> str | None:
        """What its name says that it holds, or None if the name says nothing."""
        prefix, _, rest = self.name.partition("_")
        is_known = prefix in _BASES or prefix in _UNNAMED_HOOKS
        return prefix if prefix == _FUNCTIONS or (is_known and rest) else None

    @cached_property
    def key(self) -> str:
        """The rest of its name, as a type key. It is empty for `functions`."""
        return type_key(self.name.partition("_")[2])

    def __str__(self) -> str:
        return f"{self.name} from {self.distribution}"


class Registry:
    """The plugins and functions at hand, by kind and name. Any thread may use it."""

    def __init__(self, providers: Iterable[Provider]) -> None:
        self.failures: dict[Provider, str] = {}
        """Why each broken plugin could not be imported, of those that were tried."""
        self.conflicts: list[str] = []
        """A message for each name that two of the imported plugins provide."""
        self.origins: dict[object, Provider] = {}
        self.functions: Mapping[str, Function] = _Functions(self)
        self.language = Language(lambda: self.functions)
        self._providers = self._waiting = tuple(providers)
        self._registered: set[str] = set()
        self._importing = threading.RLock()
        self._named: dict[tuple[str, str], Any] = {}
        """By prefix and key: plugin classes under their type keys, functions under their names."""
        self._unnamed: dict[str, list[Any]] = {prefix: [] for prefix in _UNNAMED_HOOKS}
        self._warnings: list[str] = []
        self._in_use: set[object] = set()
        self._found: dict[tuple[str, str], Any] = {}
        self._load(lambda provider: provider.prefix is None)
        # These are imported whether the plan uses them or not, so their clashes always show.
        for prefix, key in list(self._named):
            self._load_named(prefix, key)

    @overload
    def find(self, kind: Literal["trigger"], name: str) -> type[Trigger] | None: ...
    @overload
    def find(self, kind: Literal["executor"], name: str) -> type[Executor] | None: ...
    @overload
    def find(self, kind: Literal["notifier"], name: str) -> type[Notifier] | None: ...
    @overload
    def find(self, kind: Kind, name: str) -> type[Plugin] | None: ...
    @overload
    def find(self, kind: Literal["functions"], name: str) -> Function | None: ...
    @overload
    def find(self, kind: Literal["shorthand"], name: str) -> type[Shorthand] | None: ...
    def find(self, kind: str, name: str) -> Any:
        """Return the plugin that has this type or alias, or the function of this name."""
        if found := self._found.get((kind, name)):
            return found
        key = name if kind == _FUNCTIONS else type_key(name)
        self._load_named(kind, key)
        for is_wanted in (lambda p: p.prefix == kind, lambda p: not p.is_bundled):
            if (kind, key) not in self._named:
                self._load(is_wanted)
        if _gives_way(self._named.get((kind, key))):
            self._load(lambda provider: not provider.is_bundled)
        if found := self._named.get((kind, key)):
            self._found[kind, name] = found
        return found

    def all(self, kind: Kind | Literal["functions"]) -> list[Any]:
        """Return every plugin of a kind. It imports all outside plugins, as any may hold one."""
        self._load(lambda provider: provider.prefix == kind or not provider.is_bundled)
        return self._imported(kind)

    def implied_triggers(self, parameters: Collection[str]) -> list[type[Trigger]]:
        """Return the triggers that these parameters imply, for a config entry with no type."""

        def implied(triggers: list[type[Trigger]]) -> list[type[Trigger]]:
            return [one for one in triggers if any(key in parameters for key in one.implied_by)]

        self._load(lambda provider: provider.prefix == "trigger")
        return implied(self._imported("trigger")) or implied(self.all("trigger"))

    def shorthand(self, kind: str) -> type[Shorthand]:
        """Return the shorthand for `chain` or `monitor`. Raises `PlanError` if there is none."""
        if found := self.find("shorthand", kind):
            return found
        message = self.failure_of(kind) or f"no plugin provides the {kind} shorthand"
        raise PlanError([Problem("", None, "", message)])

    def observers(self) -> list[type[Observer]]:
        self._load(lambda provider: provider.prefix == "observer")
        return list(self._unnamed["observer"])

    def routes(self) -> list["RouteGroup"]:
        self._load(lambda provider: provider.prefix == "routes")
        return list(self._unnamed["routes"])

    def advice(self, kind: Kind, name: str) -> str | None:
        """Return what to use in place of a type that no plugin provides, if any plugin knows."""
        self._load(lambda provider: provider.prefix == "advice")
        known = {(one.kind, type_key(one.type)): one.instead for one in self._unnamed["advice"]}
        return known.get((kind, type_key(name)))

    def load_all(self) -> "Registry":
        """Import every plugin, so that `problems` is complete, and return the registry."""
        self._load(lambda _: True)
        return self

    def settle(self) -> None:
        """Note that a project has loaded. What it has looked up keeps its names from now on."""
        self._in_use.update(self._found.values())

    def problems(self) -> list[Problem]:
        """Return what is wrong with the plugins imported so far. Only a clash is an error."""
        warnings = [*map(self._describe_failure, list(self.failures)), *self._warnings]
        return [
            *(Problem("", None, "", conflict) for conflict in self.conflicts),
            *(Problem("", None, "", warning, is_error=False) for warning in warnings),
        ]

    def failure_of(self, type_name: str) -> str | None:
        """Return why the plugin that a type name seems to mean could not be imported."""
        key = type_key(type_name)
        for provider in list(self.failures):
            names = re.sub(r"[-_]", "", f"{provider.name} {provider.distribution}".lower())
            if key and key in names:
                return self._describe_failure(provider)
        return None

    def _describe_failure(self, provider: Provider) -> str:
        return f"the plugin {provider.name} failed to load: {self.failures[provider]}"

    def _imported(self, prefix: str) -> list[Any]:
        named = self._named.copy()
        return list(dict.fromkeys(found for (of, _), found in named.items() if of == prefix))

    def _load_named(self, prefix: str, key: str) -> None:
        """Import every entry point that is named for this key, so that a clash among them shows."""
        keys = ("", type_key(key))
        self._load(lambda provider: provider.prefix == prefix and provider.key in keys)

    def _load(self, is_wanted: Callable[[Provider], bool]) -> None:
        for provider in filter(is_wanted, self._waiting):
            with self._importing:
                try:
                    if provider.target not in self._registered and provider not in self.failures:
                        self._register(provider)
                        self._registered.add(provider.target)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:  # such as `SystemExit` or a stray `CancelledError`
                    self.failures[provider] = f"{type(error).__name__}: {error}"
                self._waiting = tuple(other for other in self._waiting if other is not provider)

    def _register(self, provider: Provider) -> None:
        # A manager for each, so that a broken plugin cannot spoil the answers of the others.
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(provider.load())
        manager.check_pending()

        def provided(hook: str) -> list[Any]:
            return [one for answer in getattr(manager.hook, hook)() for one in answer]

        for kind, base in _BASES.items():
            for plugin in provided(f"runner_{kind}s"):
                if not issubclass(plugin, base):
                    raise TypeError(f"{plugin.__name__} is not a {base.__name__}")
                if issubclass(plugin, Executor) and plugin.pool not in POOLS:
                    raise TypeError(f"{plugin.__name__}.pool is not one of {', '.join(POOLS)}")
                for name in (plugin.type, *plugin.aliases):
                    self._claim((kind, type_key(name)), plugin, provider, f"{kind} type {name!r}")
        for function in provided("runner_functions"):
            for name in function.names:
                self._claim((_FUNCTIONS, name), function, provider, f"function @{name}")
        prefixes = {other.prefix for other in self._providers if other.target == provider.target}
        for prefix, hook in _UNNAMED_HOOKS.items():
            if prefixes & {prefix, None}:
                self._unnamed[prefix] += (found := provided(hook))
                self.origins |= dict.fromkeys(found, provider)
            elif provided(hook):
                # Otherwise they would work only while the plan happens to use this plugin.
                self._warnings.append(
                    f"the name of the plugin {provider} hides its {hook}: add the entry point"
                    f' {prefix}_{provider.key or "NAME"} = "{provider.target}"'
                )

    def _claim(self, key: tuple[str, str], by: Any, provider: Provider, what: str) -> None:
        self.origins.setdefault(by, provider)
        holder = self._named.setdefault(key, by)
        if _gives_way(holder) and not _gives_way(by):
            self._named[key] = by
        elif holder is not by and _gives_way(holder) == _gives_way(by):
            first = self.origins[holder]
            # A clash that turns up only by chance must not stop every later reload.
            (self._warnings if holder in self._in_use else self.conflicts).append(
                f"two plugins provide the {what}: {first} and {provider}; uninstall one"
            )


def _gives_way(plugin: object) -> bool:
    return bool(getattr(plugin, "gives_way", False))


class _Functions(Mapping[str, Function]):
    """A registry's functions by name, as the expression parser reads them."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __getitem__(self, name: str) -> Function:
        if function := self._registry.find("functions", name):
            return function
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        names = (name for function in self._registry.all("functions") for name in function.names)
        return iter(dict.fromkeys(names))

    def __len__(self) -> int:
        return sum(1 for _ in self)
