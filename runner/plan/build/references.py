"""Checking what a plan asks of the config's executors, notifiers and triggers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from runner.expressions.scope import Scope
from runner.expressions.values import ExpressionError, Json
from runner.plan.absent_secrets import lacks_secret
from runner.plan.build.processes import own_parameters
from runner.plan.model import ConfigEntry, Project
from runner.plan.problems import keys_of, unknown
from runner.plan.registry import Kind
from runner.plan.schema.checker import Checker, Locate
from runner.plan.schema.plan import PROCESS, full_schema
from runner.plan.schema.unknown_keys import near_miss
from runner.plan.source.positions import Place
from runner.plan.values.parameters import note_secrets
from runner.plan.values.stand_ins import with_stand_ins
from runner.sdk.encoding import url_advice
from runner.sdk.plugin import Keys
from runner.sdk.schema import Schema
from runner.sdk.trigger import Trigger


class ResolvedReference(NamedTuple):
    """An `exec`, a trigger or a notification, with its plugin and its config entry merged in."""

    plugin: Any
    schema: Schema
    parameters: dict[str, Json]
    locate: Locate
    """Finds a parameter in the plan, or in the config if that is where it is written."""


class ReferenceChecker:
    """Finds the plugin that each reference in a plan means, and checks the parameters."""

    def __init__(self, project: Project, checker: Checker, *, tolerates_broken_plugins: bool):
        self._project = project
        self._checker = checker
        self._problems = checker.problems
        self._tolerates_broken_plugins = tolerates_broken_plugins
        self.used: set[tuple[str, str]] = set()
        """The kind and the id of each reference so far."""
        self._schemas: dict[Any, Schema] = {}

    def check_notifications(self, written: Mapping[str, list[Json]], place: Place) -> None:
        for event, notifications in written.items():
            for index, one in enumerate(notifications if isinstance(notifications, list) else ()):
                if isinstance(one, dict) and isinstance(one.get("id"), str):
                    self.check("notifier", one, place / event / index)

    def check_unused_entries(self) -> None:
        """Report unknown keys in the config's entries that no chain names. It imports plugins."""
        registry = self._project.registry
        for kind, entries in self._project.config.entries.items():
            for entry in (one for one in entries.values() if (kind, one.id) not in self.used):
                if entry.place and entry.type and (plugin := registry.find(kind, entry.type)):
                    schema = full_schema(kind, plugin)
                    self._checker.check_keys(dict(entry.parameters), schema, entry.place.below)

    def check(self, kind: Kind, written: Json, place: Place) -> None:
        """Check an `exec` or a notification, whose calls are evaluated on each use."""
        found = self.resolve(kind, written, place)
        if found and kind == "executor" and not self._checker.forgives_near_misses:
            self._check_none_beside(found, Place(place.source, place.keys[:-1]))
        if found and self._checker.check(
            found.parameters, found.schema, found.locate, calls_fit_anywhere=True
        ):
            note_secrets(found.parameters, found.schema, self._project.secrets)
            try:
                found.plugin.check(found.parameters)
            except Exception as error:
                self.report(found, error)
            self._check_urls(found)

    def _check_none_beside(self, found: ResolvedReference, process: Place) -> None:
        """Report an executor's parameter that stands beside `exec` or `run`, and not inside."""
        for key in process.value():
            if key not in PROCESS["properties"] and key in found.schema["properties"]:
                inside = f"exec: {{id: {process.value()['exec']['id']}, {key}: ...}}"
                self._problems.error(process / key, f"it has no effect here: write {inside}")

    def _check_urls(self, found: ResolvedReference) -> None:
        """Warn of a secret in a URL that seems to be meant as URL text, though it is data."""
        project = self._project
        for key, value in found.parameters.items():
            for url in value if type(value) is list else (value,):
                if not (isinstance(url, str) and "://" in url):
                    continue
                with suppress(ExpressionError):  # `check_expressions` reports it
                    if type(url) is str and "@" in url:
                        scope = Scope(project.secrets, project.zone)
                        compiled = project.registry.language.compile(url)
                        url = with_stand_ins(compiled, lambda _: False, scope)
                    if advice := url_advice(url):
                        self._problems.warning(found.locate((key,)), advice)

    def resolve(self, kind: Kind, written: Json, place: Place) -> ResolvedReference | None:
        """Return the reference merged with its config entry, or report why it has no plugin."""
        entry, own = self._project.config.entry(kind, written["id"]), own_parameters(written)
        parameters = {**entry.parameters, **own}
        self.used.add((kind, entry.id))
        plugin = self._plugin(kind, entry, parameters, place)
        if plugin is None:
            return None
        has_type = entry.type and "type" in written
        if has_type and self._project.registry.find(kind, str(written["type"])) is not plugin:
            message = f"it has no effect, as the id {entry.id!r} gives the type {plugin.type}"
            self._problems.error(place / "type", message)
        if plugin not in self._schemas:
            self._schemas[plugin] = full_schema(kind, plugin)

        def locate(keys: Keys) -> Place:
            inherited = keys and keys[0] not in own and keys[0] in entry.parameters
            return (entry.place if inherited and entry.place else place).below(keys)

        return ResolvedReference(plugin, self._schemas[plugin], parameters, locate)

    def report(self, found: ResolvedReference, error: Exception) -> None:
        """Report whatever a plugin has raised as a mistake in its parameters."""
        if isinstance(error, ValueError):
            keys = keys_of(error)
            about = found.parameters.get(str(keys[0])) if keys else found.parameters
            # A trigger is made at load, so it has judged the stand-in for a secret that is not set.
            if not (
                issubclass(found.plugin, Trigger) and lacks_secret(about, self._project.secrets)
            ):
                self._problems.error(found.locate(keys), str(error))
        else:
            self._problems.error(
                found.locate(()), f"the {found.plugin.type} plugin raised {error!r}"
            )

    def _plugin(self, kind: Kind, entry: ConfigEntry, parameters: Json, place: Place) -> Any:
        registry, problems = self._project.registry, self._problems
        if entry.type is None:
            return self._implied_trigger(parameters, entry.place or place)
        if plugin := registry.find(kind, entry.type):
            return plugin
        named_at = entry.place / "type" if entry.place else place / "id"
        listed = self._project.config.entries[kind]
        if failure := registry.failure_of(entry.type):
            report = problems.warning if self._tolerates_broken_plugins else problems.error
            report(named_at, failure)
        elif (entry.place or not near_miss(entry.id, listed)) and (
            instead := registry.advice(kind, entry.type)
        ):
            problems.error(named_at, f"there is no {kind} type {entry.type!r}: {instead}")
        elif entry.place:
            types = [plugin.type for plugin in registry.all(kind)]
            message = unknown(f"{kind} type", entry.type, types, "is its package installed?")
            problems.error(named_at, message)
        else:
            hint = f"add it to the config's {kind}s"
            meant = near_miss(entry.id, [*listed, *(plugin.type for plugin in registry.all(kind))])
            problems.error(named_at, unknown(kind, entry.id, [meant] if meant else listed, hint))
        return None

    def _implied_trigger(self, parameters: Json, place: Place) -> Any:
        implied = self._project.registry.implied_triggers(parameters)
        if len(implied) == 1:
            return implied[0]
        fits = f"fit {' and '.join(plugin.type for plugin in implied)}" if implied else "fit none"
        self._problems.error(place, f'this trigger needs a "type": its parameters {fits}')
        return None
