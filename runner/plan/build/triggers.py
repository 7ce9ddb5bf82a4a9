"""A chain's triggers: merged with the config, evaluated, checked and made."""

import re
from collections.abc import Iterator

from runner.expressions.conditions import Condition, parse_condition
from runner.expressions.parser import Language
from runner.expressions.template import Compiled
from runner.expressions.values import Json
from runner.plan.build.calendars import read_rule
from runner.plan.build.parameters import check_trigger
from runner.plan.build.references import ReferenceChecker, ResolvedReference
from runner.plan.model import Chain, Project, TriggerEntry
from runner.plan.problems import unknown
from runner.plan.schema.checker import Checker
from runner.plan.source.positions import Place
from runner.plan.values.parameters import evaluate_at_load, note_secrets
from runner.plan.values.reads import results_read
from runner.plan.values.scopes import ChainScope
from runner.sdk.http import Route
from runner.sdk.plugin import ParameterError
from runner.sdk.trigger import Trigger
from runner.timing.instants import parse_zone


class TriggerReader:
    """Builds the triggers of one load, and checks that their routes do not hide each other."""

    def __init__(
        self, project: Project, references: ReferenceChecker, checker: Checker, *, listens: bool
    ):
        self._project = project
        self._references = references
        self._checker = checker
        self._listens = listens
        self._answered: dict[tuple[str, str, str], str] = {}

    def read(
        self, chain: Chain, written: list[Json], place: Place
    ) -> list[tuple[TriggerEntry, Place | None]]:
        """Return each sound trigger, with the place of its `calendars` if it has its own."""
        entries = []
        seen: dict[str, int] = {}
        for index, one in enumerate(written):
            count = seen[one["id"]] = seen.get(one["id"], 0) + 1
            key = one["id"] if count == 1 else f"{one['id']}#{count}"
            if found := self._references.resolve("trigger", one, place / index):
                try:
                    if entry := self._make(chain, one["id"], key, found):
                        for name, why in _without_effect(chain, entry, one):
                            message = f"it has no effect, as {why}"
                            self._checker.problems.warning(place / index / name, message)
                        is_own = entry.calendars != chain.calendars
                        entries.append((entry, found.locate(("calendars",)) if is_own else None))
                except Exception as error:
                    self._references.report(found, error)
        return entries

    def _make(
        self, chain: Chain, own_id: str, key: str, found: ResolvedReference
    ) -> TriggerEntry | None:
        project, language = self._project, self._project.registry.language
        scope = ChainScope(project, chain)
        parameters = evaluate_at_load(found.parameters, found.schema, language, scope)
        note_secrets(parameters, found.schema, project.secrets)
        if not self._checker.check(parameters, found.schema, found.locate):
            return None
        zone = parse_zone(parameters["timezone"]) if "timezone" in parameters else chain.zone
        trigger = found.plugin(parameters, zone)

        on_blocked = parameters.get("on_blocked", trigger.on_blocked)
        if on_blocked == "previous" and not trigger.is_timed:
            raise ParameterError('only a schedule can use "previous": use "next"', "on_blocked")
        calendars = chain.calendars
        if "calendars" in parameters:
            calendars = read_rule(chain.document.get("calendars", {}), parameters["calendars"])
        entry = TriggerEntry(
            chain=chain.id,
            id=own_id,
            key=key,
            type=found.plugin.type,
            parameters=parameters,
            zone=trigger.zone,
            calendars=calendars,
            on_blocked=on_blocked,
            trigger=trigger,
            when=self._condition(parameters, trigger.route_parameter),
            written=parameters if parameters == found.parameters else found.parameters,
            idempotency_key=self._idempotency_key(trigger),
        )
        check_trigger(chain, entry, language)
        _check_results(chain, entry, language)
        for route in trigger.routes() if self._listens else ():
            self._check_route(route, chain, entry, found)
        return entry

    def _condition(self, parameters: Json, route_parameter: str) -> Condition | None:
        """Parse the trigger's own `when` together with the one inside its route."""
        route = parameters.get(route_parameter)
        if route is None and "when" not in parameters:
            return None
        holder = (route_parameter,) if isinstance(route, dict) and "when" in route else ()
        owners = (parameters, route) if holder else (parameters,)
        written = [owner["when"] for owner in owners if owner.get("when")]
        try:
            return parse_condition(written, self._project.registry.language) if written else None
        except ValueError as error:
            raise ParameterError(str(error), *holder, "when") from None

    def _idempotency_key(self, trigger: Trigger) -> Compiled:
        """Compile the `idempotency_key` of an HTTP trigger, or else that of its server."""
        route = trigger.parameters.get(trigger.route_parameter)
        if not (isinstance(route, dict) and trigger.routes()):
            return None
        server = self._project.config.servers.get(route.get("id", ""))
        written = route.get("idempotency_key") or trigger.parameters.get("idempotency_key")
        written = written or (server and server.idempotency_key)
        if not isinstance(written, str):
            return None
        compile_ = self._project.registry.language.compile
        # One key for all requests makes no sense, so text with no call names a value.
        return compile_(written) if compile_(written) != written else compile_(f"@GV('{written}')")

    def _check_route(
        self, route: Route, chain: Chain, entry: TriggerEntry, found: ResolvedReference
    ) -> None:
        servers, parameter = self._project.config.servers, entry.trigger.route_parameter
        if route.server not in servers:
            message = unknown("server", route.server, servers, "add it to general.servers")
            raise ParameterError(message, parameter, "id")
        if servers[route.server].signing:
            defaults = (name for name, one in chain.parameters.items() if not one.is_required)
            taken = {*defaults, *chain.custom_values, *entry.parameters.get("custom_values", ())}
            for name in sorted(taken.intersection(re.findall(r"(?:^|/):([^/]+)", route.path))):
                message = f"the path is not signed, so :{name} cannot replace the plan's value"
                self._checker.problems.warning(found.locate((parameter, "path")), message)
        address = (
            route.server,
            route.method.upper(),
            re.sub(r":\w+", ":", route.path.strip("/").lower()),
        )
        if first := self._answered.get(address):
            self._checker.problems.warning(
                found.locate((parameter,)),
                f"chain {first} answers this route first: give its trigger a `when`, or move one",
            )
        elif entry.when is None:
            self._answered[address] = entry.chain


def _check_results(chain: Chain, entry: TriggerEntry, language: Language) -> None:
    """Raise `ParameterError` for a `@RESULT` that would always be empty."""
    if "@result(" not in str(entry.written).lower():
        return
    custom = language.compile(entry.parameters.get("custom_values"))
    if any(
        results_read(one, chain.processes) for one in (entry.when, entry.idempotency_key, custom)
    ):
        raise ParameterError("there is no @RESULT before the run has started")
    for key, written in entry.written.items():
        for name in sorted(results_read(language.compile(written), chain.processes)):
            if name not in chain.processes:
                raise ParameterError(f"@RESULT: {unknown('process', name, chain.processes)}", key)
            if not chain.processes[name].keeps_result:
                raise ParameterError(
                    "a trigger in the config cannot read @RESULT: move this to the chain's trigger",
                    key,
                )


def _without_effect(chain: Chain, entry: TriggerEntry, own: Json) -> Iterator[tuple[str, str]]:
    """Yield each key of a plan's trigger that does nothing, and why. The config's are defaults."""
    trigger = entry.trigger
    for name in own:
        if name in ("catch_up", "catch_up_window") and not trigger.is_timed:
            yield name, "this trigger is not a schedule"
        elif name == "calendars" and not trigger.obeys_calendars:
            yield name, "this trigger ignores calendars"
        elif name == "timezone" and parse_zone(entry.parameters[name]) != trigger.zone:
            yield name, f"the schedule names the zone {trigger.zone}"
        elif name == "input_values" and not (chain.input or chain.iterable or chain.parameters):
            yield name, 'the chain has no "input"'
