"""Loading a project from its files, and from the chains kept in the store."""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from runner.expressions.secrets import Secrets
from runner.expressions.values import ExpressionError, Json
from runner.plan.absent_secrets import only_checks
from runner.plan.build import dependencies, parameters
from runner.plan.build.calendars import load_calendars
from runner.plan.build.chain_reader import ChainReader
from runner.plan.build.children import link_children
from runner.plan.build.config import read_config
from runner.plan.build.references import ReferenceChecker
from runner.plan.build.triggers import TriggerReader
from runner.plan.build.value_checks import check_values
from runner.plan.chain_patterns import check_patterns
from runner.plan.focus import LARGE_PLAN, in_focus
from runner.plan.following import check_followed
from runner.plan.model import Config, Project
from runner.plan.problems import PlanError, Problem, Problems
from runner.plan.registry import Registry
from runner.plan.schema.checker import Checker
from runner.plan.schema.config import WRAPPED_CONFIG
from runner.plan.schema.plan import CHAIN_PATH, PLAN
from runner.plan.schema.unknown_keys import near_miss
from runner.plan.source.json_text import is_unicode
from runner.plan.source.locations import (
    default_locations,
    is_pattern,
    matches_of,
    near,
    pattern_near,
)
from runner.plan.source.overlays import overlaid
from runner.plan.source.positions import Place, Source
from runner.plan.source.reading import YAML_SUFFIXES, is_url, read_source, shown_name
from runner.plan.values.documents import note_document_secrets
from runner.sdk.helpers.globs import split_root
from runner.timing.instants import machine_zone

NOT_LOADED = "This chain DOES NOT RUN until `runner update` or the web UI fixes it"

_SECRET_CALL = re.compile(r"@SECRET\( *'?(\w+)", re.IGNORECASE)


@dataclass(frozen=True)
class LoadOptions:
    """Which files to load, and how strictly. Commands that run nothing need less to be sound."""

    config: str | None = None
    """A path or URL. Only a default file may be missing; it then counts as empty."""
    plan: str | None = None
    credentials: tuple[str, str] | None = None
    overlays: tuple[str, ...] = ()
    """More configs, each laid over those before it."""
    namespaces: tuple[str, ...] = ()
    excluded_namespaces: tuple[str, ...] = ()
    listens: bool = True
    """Whether servers and routes have to be sound."""
    runs_processes: bool = True
    """Whether the parameters of the config's executors and notifiers have to be evaluated."""
    with_api: bool = False
    checks_unused_entries: bool = False
    """Whether to import even the plugins that only the config names, to check their keys."""
    tolerates_broken_plugins: bool = False
    """Load without what an installed plugin that fails to import would provide."""


class StoredChain(NamedTuple):
    """A chain or monitor that is kept in the store, as it was written."""

    kind: str
    """`chain` or `monitor`."""
    document: Json
    is_accepted: bool = False
    """Whether the store holds it already. A near miss of a key in it then stays a warning."""
    may_be_left_out: bool = False
    """Whether a mistake in it, such as one that a new release finds, lets the others load."""

    @property
    def name(self) -> str:
        """What stands for a file's name in reports."""
        return f"stored {self.kind} {self.document.get('id', '')}"


class _Written(NamedTuple):
    """A chain or a monitor before it is checked."""

    kind: str
    document: Json
    place: Place
    stored: StoredChain | None = None


class Loader:
    """One load of a project. Its methods raise `PlanError`.

    `settings` needs only the config. The store that the config names then feeds `project`.
    """

    def __init__(
        self,
        options: LoadOptions,
        registry: Registry,
        secrets: Secrets,
        required: Collection[Path] = (),
    ) -> None:
        """Read the config. A default file in `required` existed before, so it must not be gone."""
        self._began_at = time.time()
        self._required = required
        self.files: list[Path] = []
        """Every file that was looked for so far, found or not, and each pattern for files."""
        self._options = options
        self._registry = registry
        self._secrets = secrets
        self._start_over()

    def _start_over(self) -> None:
        self._problems = Problems()
        self._checker = Checker(self._problems, self._registry.language)
        self._base = self._read_config()
        self._passed_over: dict[str, tuple[str, Place]] = {}
        """The files that a pattern would match but for the spelling of their YAML suffix."""

    def settings(self) -> Project:
        """Return the project without any chain."""
        if self._base is None or self._problems.error_count:
            self.project()  # so that the plan's mistakes are reported along with the config's
        assert self._base
        return self._base

    def project(
        self,
        stored: Iterable[StoredChain] = (),
        zone: tzinfo | None = None,
        earlier: Project | None = None,
        about: Callable[[], Collection[str]] | None = None,
    ) -> Project:
        """Return the whole project, with the chains of the files and the `stored` ones.

        `zone` stands in for the machine's. Chains that are as in `earlier` are not read again.
        Of a large plan, it has only what concerns the chains that `about` names.
        """
        sound, left_out = {one.name: one for one in stored}, dict[str, Problem]()
        while True:
            try:
                return self._project(sound.values(), left_out, zone, earlier, about)
            except PlanError as error:
                found = {
                    sound[one.file].document["id"]: one
                    for one in reversed(error.problems)
                    if one.is_error and one.file in sound and sound[one.file].may_be_left_out
                }
                if not found:
                    raise
            self._start_over()
            left_out |= found
            for problem in found.values():
                note_document_secrets(self.settings(), sound.pop(problem.file).document)

    def _project(
        self,
        stored: Iterable[StoredChain],
        left_out: Mapping[str, Problem],
        zone: tzinfo | None,
        earlier: Project | None,
        about: Callable[[], Collection[str]] | None,
    ) -> Project:
        """`left_out` has, by id, a mistake of each stored chain that is not to be loaded."""
        if self._base is None:
            plan = self._options.plan or self._find_default("plan", self._options.config or "")
            if plan and (self._options.plan or not is_url(plan)):
                self._read(plan)
            self._problems.raise_errors()
        assert self._base
        base, problems = self._base, self._problems
        base = replace(base, zone=base.config.zone or zone or base.zone)
        tolerant = self._options.tolerates_broken_plugins
        references = ReferenceChecker(base, self._checker, tolerates_broken_plugins=tolerant)
        triggers = TriggerReader(base, references, self._checker, listens=self._options.listens)
        reader = ChainReader(base, self._checker, references, triggers, self._is_loaded)
        reader.left_out.update(left_out)
        for problem in left_out.values():
            message = f"{problem.message}. {NOT_LOADED}"
            problems.add(replace(problem, message=message, is_error=False))
        if earlier and not _reads_chains_alike(earlier, base):
            earlier = None

        written = [*self._documents(base), *self._stored_documents(stored)]
        stored_ids = self._read_chains(base, written, reader, earlier, about)
        if reader.places or base.config.circuits:
            reader.check_config_defaults()
        if self._options.checks_unused_entries:
            references.check_unused_entries()
        if not earlier:  # or some chains were not read again
            self._check_overlaid_ids(base.config, references.used)

        dependencies.check_chains(
            reader.chains, reader.places, reader.left_out, problems, self._registry.language
        )
        check_followed(reader.chains, reader.triggers, reader.places, reader.left_out, problems)
        calendars = load_calendars(
            base.config, reader.calendar_uses, problems, self.files, self._secrets
        )
        if self._options.namespaces and not reader.places:
            wanted = ", ".join(self._options.namespaces)
            problems.add(Problem("", None, "", f"no chain is in the namespace {wanted}"))
        # Without the store, a pattern may be meant for one of its chains.
        if base.config.api and not only_checks(self._secrets):
            check_patterns(base.config, sorted({*reader.chains, *reader.left_out}), problems)
        self._report_plugins(base)
        problems.raise_errors()
        project = replace(
            base,
            chains=link_children(reader.chains),  # only now, as it needs them free of cycles
            triggers=reader.triggers,
            places=reader.places,
            stored_ids=stored_ids,
            switched_off=frozenset(reader.left_out - reader.chains.keys() - left_out.keys()),
            monitors=reader.monitors,
            self_contained=frozenset(reader.self_contained),
            calendars=calendars,
            files=tuple(dict.fromkeys(self.files)),
            loaded_at=self._began_at,
        )
        parameters.check_chains(project.chains, project.places, problems)
        if self._options.runs_processes or only_checks(self._secrets):
            check_values(project, problems, checks_environment=not only_checks(self._secrets))
        problems.raise_errors()
        self._registry.settle()
        return replace(project, warnings=tuple(problems.all()))

    def _read_chains(
        self,
        base: Project,
        written: list[_Written],
        reader: ChainReader,
        earlier: Project | None,
        about: Callable[[], Collection[str]] | None,
    ) -> frozenset[str]:
        """Have `reader` read the chains, and return the ids of the sound ones from the store."""
        unread, sound = dict(enumerate(written)), dict[int, str]()
        positions: Iterable[int] = range(len(written))
        if about and len(written) >= LARGE_PLAN:
            defaults = base.config.document.get("defaults")
            positions = in_focus([one.document for one in written], about(), defaults, reader)
        for position in positions:
            kind, document, place, stored = unread.pop(position)
            count = len(reader.chains)
            if not (earlier and reader.reuse(earlier, document, place)):
                is_checked = isinstance(document, dict) and self._is_loaded(document)
                note_document_secrets(base, document, is_checked=is_checked)
                self._checker.forgives_near_misses = bool(stored and stored.is_accepted)
                reader.read(kind, document, place)
            if len(reader.chains) > count:
                sound[position] = next(reversed(reader.chains))
        self._checker.forgives_near_misses = False
        for one in unread.values():
            note_document_secrets(base, one.document)
        # The plan's order is that of a chain's children, and so a part of its version.
        reader.chains = {sound[at]: reader.chains[sound[at]] for at in sorted(sound)}
        return frozenset(chain_id for at, chain_id in sound.items() if written[at].stored)

    def _stored_documents(self, stored: Iterable[StoredChain]) -> Iterator[_Written]:
        for one in stored:
            source = Source(one.name, one.document)
            self._note_secrets(one.document)
            if is_unicode(source, self._problems):
                yield _Written(one.kind, one.document, Place(source), one)

    def _report_plugins(self, base: Project) -> None:
        # No plan names these, so import them now, or a broken one would go unreported.
        if self._options.runs_processes:
            self._registry.observers()
        if self._options.listens and base.config.api:
            self._registry.routes()
        for problem in self._registry.problems():
            self._problems.add(problem)

    def _read_config(self) -> Project | None:
        options = self._options
        location = options.config or self._find_default("config")
        first = self._read(location) if location else Source("config.json", {})
        sources = [first, *map(self._read, options.overlays)]
        if not all(sources):
            return None
        config = read_config(
            overlaid([self._unwrapped(source) for source in sources if source], self._plugin_of),
            Path(location).parent if location and not is_url(location) else Path(),
            self._checker,
            self._registry,
            self._secrets,
            listens=options.listens,
            runs_processes=options.runs_processes,
            with_api=options.with_api,
        )
        if config is None:
            return None
        base = Project(config, self._registry, self._secrets, config.zone or machine_zone())
        note_document_secrets(base, config.document.get("defaults", {}))
        return base

    def _plugin_of(self, kind: Any, written_type: str) -> object:
        return self._registry.find(kind, written_type) or written_type

    def _check_overlaid_ids(self, config: Config, used: Container[tuple[str, str]]) -> None:
        """Warn of an overlay's entry that seems meant for another, which then stays in use."""
        overlays = set(map(shown_name, self._options.overlays))
        for kind, entries in config.entries.items():
            for entry in entries.values():
                place = entry.place and entry.place.as_written()
                if place and place.source.name in overlays and (kind, entry.id) not in used:
                    others = [other for other in entries if (kind, other) in used]
                    if meant := near_miss(entry.id, others):
                        self._problems.warning(
                            place / "id", f"no chain uses it: did you mean {meant!r}?"
                        )

    def _unwrapped(self, config: Source) -> Place:
        match config.data:
            case {"config": dict()}:
                self._checker.check(config.data, WRAPPED_CONFIG, Place(config).below)
                return Place(config) / "config"
        return Place(config)

    def _is_loaded(self, chain: Json) -> bool:
        """Return whether a chain is enabled, and in the namespaces that were asked for."""
        options, namespace = self._options, chain.get("namespace")
        is_included = not options.namespaces or namespace in options.namespaces
        is_excluded = chain.get("disable") is True or namespace in options.excluded_namespaces
        return is_included and not is_excluded

    def _documents(self, base: Project) -> Iterator[_Written]:
        """Yield each chain and monitor of the plan, from the file that holds it."""
        found = self._read_plan(base)
        if found is None:
            return
        place, location = found
        plan = place.value()
        if not self._checker.check(plan, PLAN, place.below):
            return
        if "processes" in plan:
            self._problems.error(place, 'this is a chain, not a plan: put it in {"chains": [...]}')
        entries = plan.get("chains", ())
        named = (entry.get("chain_path") for entry in entries)
        # A pattern passes over these, so that a file with an entry of its own can be disabled.
        taken = {os.path.abspath(near(one, location)) for one in named if isinstance(one, str)}
        taken |= {os.path.abspath(file) for file in self.files}
        for index, entry in enumerate(entries):
            here = place.below(("chains", index))
            if "chain_path" not in entry:
                yield _Written("chain", entry, here)
            elif self._checker.check(entry, CHAIN_PATH, here.below):
                paths = self._chain_files(here / "chain_path", location, taken)
                for source in filter(None, map(self._read, paths)):
                    is_disabled = entry.get("disable") and isinstance(source.data, dict)
                    document = source.data | {"disable": True} if is_disabled else source.data
                    yield _Written("chain", document, Place(source))
        for path, here in (self._passed_over[one] for one in self._passed_over.keys() - taken):
            self._problems.warning(
                here, f"{path} is not loaded: end the pattern with .{{yaml,yml}}"
            )
        for index, entry in enumerate(plan.get("monitors", ())):
            yield _Written("monitor", entry, place.below(("monitors", index)))

    def _read_plan(self, base: Project) -> tuple[Place, str] | None:
        """Return the plan, with the location of the file that holds it."""
        general, place = base.config.general, base.config.place / "general"
        if "plan" in general:
            if other := self._options.plan or general.get("planFilePath"):
                message = f"this plan is used, and {shown_name(other)} is ignored"
                self._problems.warning(place / "plan", message)
            return place / "plan", self._config_holding(place / "plan")
        location = self._options.plan
        if not location and (named := general.get("planFilePath")):
            location = near(named, self._config_holding(place / "planFilePath"))
        location = location or self._find_default("plan", self._options.config or "")
        source = self._read(location) if location else None
        return (Place(source), location) if source and location else None

    def _config_holding(self, place: Place) -> str:
        name, options = place.as_written().source.name, self._options
        given = (options.config or "", *options.overlays)
        return next((location for location in given if shown_name(location) == name), name)

    def _chain_files(self, place: Place, plan_location: str, taken: set[str]) -> list[str]:
        """Return the files that a `chain_path` names. Those of a pattern are added to `taken`."""
        written = place.value()
        path = near(written, plan_location)
        if is_url(path) or os.path.exists(path):
            return [path]
        if not is_pattern(path):
            self.files.append(Path(path))
            self._problems.error(place, f"there is no file {path}")
            return []
        pattern = pattern_near(written, plan_location)
        self.files.append(Path(pattern))
        matches = matches_of(pattern)
        if not os.path.isdir(folder := split_root(pattern)[0]):
            self._problems.error(place, f"there is no folder {folder}")
        elif not matches:
            self._problems.warning(place, f"no JSON or YAML file matches {pattern}")
        elif pattern.endswith(YAML_SUFFIXES):
            others = matches_of(f"{os.path.splitext(pattern)[0]}.{{yaml,yml}}")
            self._passed_over |= {os.path.abspath(one): (one, place) for one in others}
        paths = [path for path in matches if os.path.abspath(path) not in taken]
        taken.update(map(os.path.abspath, paths))
        return paths

    def _find_default(self, stem: str, neighbour: str = "") -> str | None:
        """Return the `config` or `plan` file that no option names, if there is or was one."""
        locations = default_locations(stem, neighbour)
        if is_url(locations[0]):
            return locations[0]
        self.files += map(Path, locations)
        found = [one for one in locations if os.path.exists(one)]
        for other in found[1:]:
            message = f"it is ignored, as there is {found[0]} too: remove one"
            self._problems.add(Problem(other, None, "", message, is_error=False))
        return next(iter(found or (one for one in locations if Path(one) in self._required)), None)

    def _read(self, location: str) -> Source | None:
        if not is_url(location):
            self.files.append(Path(location))
        source = read_source(location, self._problems, self._options.credentials)
        if source:
            self._note_secrets(source.data)
        return source

    def _note_secrets(self, document: Json) -> None:
        # A process can print a secret before any expression has asked for it.
        for name in set(_SECRET_CALL.findall(json.dumps(document))):
            with contextlib.suppress(ExpressionError):
                self._secrets.read(name)


def _reads_chains_alike(one: Project, other: Project) -> bool:
    same_config = one.config.document == other.config.document
    return same_config and one.registry is other.registry and one.zone == other.zone
