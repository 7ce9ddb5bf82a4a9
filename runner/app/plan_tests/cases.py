"""Finding test files, and reading the tests in one."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.expressions.values import Json
from runner.plan.business_dates import instant_for
from runner.plan.model import Chain, Process, Project
from runner.plan.problems import Problems, unknown
from runner.plan.schema.checker import Checker
from runner.plan.schema.plan import CHAIN_EVENTS, PROCESS_EVENTS
from runner.plan.schema.tests import TESTS
from runner.plan.source.locations import SUFFIXES, TEST_SUFFIXES
from runner.plan.source.positions import Place
from runner.plan.source.reading import read_source

_NOT_SEARCHED = ("node_modules", "site-packages")


@dataclass(frozen=True)
class Case:
    """One test. Its processes and events go by their full names, such as `CHAIN/PROCESS`."""

    place: Place
    name: str
    chain: Chain
    starts_at: float
    values: dict[str, Json]
    items: Json
    env: Mapping[str, Json]
    mocks: Mapping[str, Json]
    expected: Mapping[str, Json]
    """As written. `full_names` has the full name of each process and event in it."""
    full_names: Mapping[str, str]


def find_test_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield these files, and the test files in these folders at any depth."""
    for path in paths:
        if not path.is_dir():
            yield path
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(
                one for one in folders if one[0] != "." and one not in _NOT_SEARCHED
            )
            names = (name for name in sorted(files) if name.lower().endswith(TEST_SUFFIXES))
            yield from (Path(folder, name) for name in names if name[0] != ".")


def project_folder_of(test_file: Path) -> Path:
    """Return the nearest folder above it that has a config or a plan, or else the current one."""
    names = [stem + suffix for stem in ("config", "plan") for suffix in SUFFIXES]
    above = test_file.resolve().parents
    return next((one for one in above if any((one / name).exists() for name in names)), Path.cwd())


def read_cases(file: Path, project: Project) -> list[Case]:
    """Read a test file. Raises `PlanError`, also for a name that the plan does not have."""
    problems, cases = Problems(), []
    if source := read_source(str(file), problems):
        checker = Checker(problems, project.registry.language, is_strict=True)
        if isinstance(source.data, dict):
            problems.error(Place(source), "expected a list of tests: start each with `- chain:`")
        elif checker.check(source.data, TESTS, Place(source).below):
            places = (Place(source) / index for index in range(len(source.data)))
            cases = [_CaseReader(project, place, problems).read() for place in places]
    problems.raise_errors()
    return list(filter(None, cases))


class _CaseReader:
    def __init__(self, project: Project, place: Place, problems: Problems) -> None:
        self._project = project
        self._place = place
        self._problems = problems
        self._written = place.value()
        self._full_names: dict[str, str] = {}

    def read(self) -> Case | None:
        written, place, chains = self._written, self._place, self._project.chains
        if (chain := chains.get(written["chain"])) is None:
            self._problems.error(place / "chain", unknown("chain", written["chain"], chains))
            return None
        starts_at = time.time()
        if "for" in written:
            with self._problems.at(place / "for"):
                starts_at = instant_for(self._project, chain, written["for"], starts_at)
        mocks, expected = written.get("mock", {}), written.get("expect", {})
        for name, mock in mocks.items():
            if process := self._process(name, place / "mock" / name):
                self._check_mock(mock, process, place / "mock" / name)
        for key in ("ran", "not_ran", "attempts", "exec"):
            for name in expected.get(key, ()):
                self._process(name, place / "expect" / key / name)
        for key in ("notified", "not_notified"):
            for name in expected.get(key, ()):
                self._note_event(name, place / "expect" / key)
        return Case(
            place=place,
            name=written.get("name", chain.id),
            chain=chain,
            starts_at=starts_at,
            values=written.get("set", {}),
            items=written.get("input_values"),
            env=written.get("env", {}),
            mocks={self._full_names.get(name, name): mock for name, mock in mocks.items()},
            expected=expected,
            full_names=self._full_names,
        )

    def _process(self, name: str, place: Place) -> Process | None:
        """Look a process up. A slip must be an error, or `not_ran` would always hold."""
        own, chains = self._written["chain"], self._project.chains
        owner, _, process_id = name.rpartition("/")
        if name in chains[own].processes or owner not in chains:
            owner, process_id = own, name
        if process := chains[owner].processes.get(process_id):
            self._full_names[name] = f"{owner}/{process_id}"
            return process
        others = (f"{one.id}/{other}" for one in chains.values() for other in one.processes)
        known = [*chains[own].processes, *(one for one in others if not one.startswith(f"{own}/"))]
        self._problems.error(place, unknown("process", name, known))
        return None

    def _note_event(self, name: str, place: Place) -> None:
        owner, _, event = name.rpartition("/")
        own, chains = self._written["chain"], self._project.chains
        if not owner or (owner in chains and owner not in chains[own].processes):
            full_name, events = owner or own, CHAIN_EVENTS
        elif self._process(owner, place):
            full_name, events = self._full_names[owner], PROCESS_EVENTS
        else:
            return
        if event not in events:
            self._problems.error(place, unknown("event", event, events))
        self._full_names[name] = f"{full_name}/{event}"

    def _check_mock(self, mock: Json, process: Process, place: Place) -> None:
        outcomes = mock if isinstance(mock, list) else [mock]
        if any("each" in one and len(one) > 1 for one in outcomes):
            self._problems.error(
                place, "a mock with `each` takes no other keys: move them into its items"
            )
        elif "each" in mock and process.call:
            hint = f"mock the processes of {process.call}, as {process.call}/PROCESS"
            self._problems.error(place, f"`each` cannot stand for a call: {hint}")
        elif process.for_each and not all(isinstance(o.get("result", []), list) for o in outcomes):
            hint = "write a list, or `each: [{result: ...}]` for the items"
            self._problems.error(place, f"this would be the result of the whole for_each: {hint}")
