"""Checking chain documents one by one, and gathering the sound ones."""

import contextlib
import json
from collections.abc import Callable
from functools import cached_property

from runner.expressions.values import Json
from runner.plan.build import dependencies
from runner.plan.build.chains import build_chain, with_defaults
from runner.plan.build.processes import SECTIONS, written_processes
from runner.plan.build.references import ReferenceChecker
from runner.plan.build.settings import check_failure_action, check_settings
from runner.plan.build.triggers import TriggerReader
from runner.plan.model import CalendarRule, Chain, Project, TriggerEntry
from runner.plan.problems import keys_of, unknown
from runner.plan.schema.checker import Checker
from runner.plan.schema.plan import CHAIN
from runner.plan.source.positions import Place, Source
from runner.sdk.plugin import Keys
from runner.sdk.shorthand import Shorthand

_PROSE = ("name", "description", "meta", "runnerty.io")


class ChainReader:
    """Checks and builds the chains and monitors of one load, and gathers the results by id."""

    def __init__(
        self,
        project: Project,
        checker: Checker,
        references: ReferenceChecker,
        triggers: TriggerReader,
        is_wanted: Callable[[Json], bool],
    ) -> None:
        self.chains: dict[str, Chain] = {}
        self.triggers: dict[str, tuple[TriggerEntry, ...]] = {}
        self.places: dict[str, Place] = {}
        self.monitors: dict[str, Json] = {}
        self.self_contained: set[str] = set()
        self.left_out: set[str] = set()
        self.calendar_uses: list[tuple[CalendarRule, Place]] = []
        self._project = project
        self._checker = checker
        self._problems = checker.problems
        self._references = references
        self._trigger_reader = triggers
        self._is_wanted = is_wanted
        self._defaults = project.config.document.get("defaults", {})

    def reuse(self, earlier: Project, document: Json, place: Place) -> bool:
        """Take a chain or monitor from an earlier load with the same config, if it is unchanged."""
        chain_id = document.get("id") if isinstance(document, dict) else None
        if (
            not isinstance(chain_id, str)
            or chain_id not in earlier.self_contained
            or chain_id in self.places
        ):
            return False
        if json.dumps(earlier.places[chain_id].value()) != json.dumps(document):  # as 1 == True
            return False
        self.chains[chain_id], self.triggers[chain_id] = (
            earlier.chains[chain_id],
            earlier.triggers[chain_id],
        )
        self.places[chain_id] = place
        self.self_contained.add(chain_id)
        if chain_id in earlier.monitors:
            self.monitors[chain_id] = earlier.monitors[chain_id]
        rules = [self.chains[chain_id].calendars, *(e.calendars for e in self.triggers[chain_id])]
        self.calendar_uses += [(rule, place / "calendars") for rule in rules if rule]
        return True

    def read(self, kind: str, document: Json, place: Place) -> None:
        """Check and build a `chain` or a `monitor`. Its mistakes go to the load's problems."""
        problems_before = self._problems.count
        if kind == "monitor":
            chain = self._read_monitor(document, place)
        else:
            chain = self._read_chain(document, place, self._defaults)
        is_quiet = self._problems.count == problems_before
        if chain and is_quiet and not any(map(_needs_reading, self.triggers[chain.id])):
            self.self_contained.add(chain.id)

    @cached_property
    def _monitor_shorthand(self) -> Shorthand:
        registry = self._project.registry
        shorthand = registry.shorthand("monitor")
        return shorthand(self._project.config.document, lambda name: registry.find("trigger", name))

    def _read_monitor(self, document: Json, place: Place) -> Chain | None:
        shorthand = self._monitor_shorthand
        if not self._checker.check(document, shorthand.schema, place.below):
            return None
        entry, expanded, defaults, locate = shorthand.expand(document)
        source = Source(place.source.name, expanded, origin=lambda keys: place.below(locate(keys)))
        if chain := self._read_chain(expanded, Place(source), defaults):
            self.monitors[chain.id] = entry
        return chain

    def _read_chain(self, document: Json, place: Place, defaults: Json) -> Chain | None:
        chain_id = document.get("id") if isinstance(document, dict) else None
        if isinstance(chain_id, str):
            self.left_out.add(chain_id)
            if document.get("disable") is True or not self._is_wanted(document):
                return None
            if first := self.places.get(chain_id):
                where = f"{first.source.name}:{first.source.line_of(first.keys) or ''}".rstrip(":")
                self._problems.error(place / "id", f"the chain at {where} has this id: rename one")
                return None
            self.places[chain_id] = place.as_written()
        if not self._checker.check(document, CHAIN, place.below):
            self._check_malformed(document, place)
            return None
        has_calls = "@" in str(document)
        sound = not has_calls or self._checker.check_expressions(_without_prose(document), place)
        document, place = self._with_run_expanded(document, place)
        sound &= self._check_references(document, place)
        try:
            return self._build(document, place, defaults) if sound else None
        except ValueError as error:
            self._problems.error(place.below(keys_of(error)), str(error))
            return None

    def _build(self, document: Json, place: Place, defaults: Json) -> Chain:
        project = self._project
        merged = with_defaults(document, defaults)
        if project.config.zone and "timezone" not in merged:
            merged["timezone"] = str(project.config.zone)
        chain = build_chain(merged, project.registry.language, project.zone)
        dependencies.check_processes(chain, place, self._problems)
        language = project.registry.language
        check_settings(chain, document, place, project.config, language, self._problems)
        found = self._trigger_reader.read(chain, document.get("triggers", []), place / "triggers")
        if chain.calendars:
            self.calendar_uses.append((chain.calendars, place / "calendars"))
        self.calendar_uses += [(entry.calendars, at) for entry, at in found if at]
        self.chains[chain.id] = chain
        self.triggers[chain.id] = tuple(entry for entry, _ in found)
        return chain

    def _check_malformed(self, malformed: Json, place: Place) -> None:
        """Report the other mistakes of a chain that breaks the schema, as far as it allows."""
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            self._checker.check_expressions(_without_prose(malformed), place)
            self._check_references(*self._with_run_expanded(malformed, place))

    def _with_run_expanded(self, document: Json, place: Place) -> tuple[Json, Place]:
        """Return the chain with an `exec` in place of each `run`, and the way back to the file."""
        short = {
            keys
            for keys, one in written_processes(document)
            if "run" in one and _kinds(one) == ["run"]
        }
        if not short:
            return document, place
        exec_of = self._project.registry.shorthand("chain").exec_of
        expanded = document | {key: list(document[key]) for key in SECTIONS if key in document}
        for section, position in short:
            process = expanded[section][position] = dict(document[section][position])
            process["exec"] = exec_of(process.pop("run"))

        def origin(keys: Keys) -> Place:
            is_made = keys[:2] in short and keys[2:3] == ("exec",)
            return place.below((*keys[:2], "run") if is_made else keys).as_written()

        return expanded, Place(Source(place.source.name, expanded, origin=origin))

    def _check_references(self, document: Json, place: Place) -> bool:
        """Check what a chain names in the config. False if its processes cannot be built."""
        self._check_settings(document, place)
        if "defaults_processes" in document:
            self._check_settings(document["defaults_processes"], place / "defaults_processes")
        ids, is_sound = set(), True
        for keys, process in written_processes(document):
            here = place.below(keys)
            if process["id"] in ids:
                is_sound = False
                self._problems.error(here / "id", "another process has this id: rename one")
            ids.add(process["id"])
            if len(kinds := _kinds(process)) != 1:
                found = f"not {' and '.join(kinds)}" if kinds else "and this has none"
                found += ": rename command to run" if not kinds and "command" in process else ""
                self._problems.error(here, f"a process has one of run, exec and call, {found}")
            elif "exec" in process:
                self._references.check("executor", process["exec"], here / "exec")
            self._check_settings(process, here)
            circuits = self._project.config.circuits
            if "circuit" in process and process["circuit"] not in circuits:
                hint = "add it to the config's circuits"
                self._problems.error(
                    here / "circuit", unknown("circuit", process["circuit"], circuits, hint)
                )
            depends = process.get("depends_process")
            if isinstance(depends, dict) and len(depends) > 1:
                message = "only the first key counts: join them with $and"
                self._problems.warning(here / "depends_process", message)
        return is_sound

    def _check_settings(self, settings: Json, place: Place) -> None:
        if "notifications" in settings:
            self._references.check_notifications(settings["notifications"], place / "notifications")
        if "chain_action_on_fail" in settings or "timeout" in settings:
            check_failure_action(settings, place, self._problems)

    def check_config_defaults(self) -> None:
        """Check the notifications and actions in the config's defaults and circuits."""
        for owner in ("chain", "process"):
            place = self._project.config.place / "defaults" / owner
            self._check_settings(self._defaults.get(owner, {}), place)
        for circuit in self._project.config.circuits.values():
            for index, one in enumerate(circuit.notifications):
                self._references.check("notifier", one, circuit.notifications_place / index)


def _needs_reading(entry: TriggerEntry) -> bool:
    """Whether its routes may clash with new ones, or its calls may give another value by now."""
    return bool(entry.trigger.routes()) or entry.parameters != entry.written


def _kinds(process: Json) -> list[str]:
    return [key for key in ("run", "exec", "call") if key in process]


def _without_prose(document: Json) -> Json:
    """Return the chain without names, descriptions and schemas, which are never evaluated."""
    chain = {key: value for key, value in document.items() if key not in (*_PROSE, "parameters")}
    for section in chain.keys() & SECTIONS:
        chain[section] = [
            {key: value for key, value in process.items() if key not in _PROSE}
            for process in document[section]
        ]
    return chain
