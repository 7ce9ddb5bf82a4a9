"""A wide chain makes no other wait: not for its backlog, nor for the transaction that starts it."""

import contextlib
from functools import partial

import pytest

from runner.engine import kill
from runner.engine.admit import admit
from runner.engine.firings import ManualRun, manual_firing
from runner.engine.unit_of_work import SLICE
from support import chain, process, shell
from support.cluster import until_exists
from support.simulation import Simulation

WIDTH = 30


def test_another_chain_goes_before_the_rest_of_any_wide_work(on_any_store):
    def held(name):
        return f"echo wide >> {name}; {until_exists(f'go-{name}')}"

    items = list(range(WIDTH))
    listing = process(
        "LIST", "iterable", {"objects": items}, output_iterable="PROCESS_EXEC_DATA_OUTPUT"
    )
    parent = {"chain_id": "ITERABLE", "process_id": "LIST"}
    sandbox = on_any_store
    sandbox.write_served(
        chain("WIDE", *[held("WIDE")] * WIDTH),
        chain("LOOP", shell("P", held("LOOP"), for_each=items, max_parallel=WIDTH)),
        chain("ITERABLE", listing),
        chain("EACH", held("ITERABLE"), depends_chains=parent, iterable="parallel", triggers=[]),
        chain("POSTS", held("POSTS"), max_concurrent_runs=WIDTH),
        chain("OTHER", "echo other >> @GV(file)"),
        max_parallel_processes=1,
    )
    sandbox.start()
    for name, posts in {"WIDE": 1, "LOOP": 1, "ITERABLE": 1, "POSTS": WIDTH}.items():
        for _ in range(posts):
            sandbox.post(f"/{name}")
        sandbox.wait(partial(sandbox.lines, name))
        sandbox.post("/OTHER", {"file": name})
        sandbox.write_file(f"go-{name}", "")
        sandbox.wait(lambda: not sandbox.query("SELECT seq FROM runs WHERE ended_at IS NULL"))
        assert sandbox.lines(name) == ["wide"] * 2 + ["other"] + ["wide"] * (WIDTH - 2), name


def test_commands_between_turns_do_not_put_the_oldest_backlog_first_again(sandbox):
    def wide(number):
        return f"echo wide >> out.txt; {until_exists(f'go{number}')}"

    sandbox.write(
        chain("WIDE", *map(wide, range(4))),
        chain("OTHER", "echo other >> out.txt"),
        config={"general": {"max_parallel_processes": 1}},
    )
    sandbox.start()
    sandbox.run("start", "WIDE")
    for number in range(3):
        sandbox.wait(lambda count=number: sandbox.lines().count("wide") > count)
        sandbox.run("start", "OTHER")
        sandbox.run("pause", "WIDE")
        sandbox.write_file(f"go{number}", "")
    sandbox.write_file("go3", "")
    sandbox.wait_for_runs(4)
    assert "other" in sandbox.lines()[:3]


def test_a_series_keeps_its_slot_while_long_jobs_hold_the_others(on_any_store):
    series = [shell(f"S{n}", "true", depends_process=[f"S{n - 1}"] if n else []) for n in range(9)]
    series[0]["exec"]["command"] = until_exists("go")
    sandbox = on_any_store
    sandbox.write_served(
        chain("LONG", *[f"echo long >> out.txt; {until_exists('end')}"] * 5),
        chain("SERIES", *series),
        max_parallel_processes=3,
    )
    sandbox.start()
    sandbox.post("/SERIES")
    sandbox.wait(lambda: sandbox.query("SELECT run FROM attempts WHERE status = 'running'"))
    sandbox.post("/LONG")
    sandbox.wait(lambda: len(sandbox.lines()) == 2)
    sandbox.write_file("go", "")
    assert sandbox.wait_for_runs(1)[0]["chain"] == "SERIES"
    sandbox.wait(lambda: len(sandbox.lines()) == 3)


class Slices(Simulation):
    """Does one transaction at a time, so that a test can act between the slices of wide work."""

    def once(self, work=lambda uow: None):
        return self._commit([work])[0]

    def start(self, chain_id):
        firing = manual_firing(self.project.chains[chain_id], ManualRun(), "manual")
        self.once(partial(admit, firing=firing))

    def attempted(self, run=1):
        query = "SELECT process FROM attempts WHERE run = ? AND process != '' ORDER BY number"
        return [row["process"] for row in self.rows(query, run)]

    def finish(self):
        self.transact(lambda uow: None)
        while self.running:
            key = next(iter(self.running))
            self.transact(self.ending(key, "killed" if key in self.to_kill else "success"))
        return [row["status"] for row in self.rows("SELECT status FROM runs")]


NAMES = [f"P{number}" for number in range(1, 2 * SLICE + 50)]


@pytest.fixture
def wide():
    """A run of many processes, of which one transaction has been done."""
    processes = [shell(name, "true") for name in NAMES]
    processes[-1]["priority"] = 1
    last = shell("LAST", "true", depends_process=NAMES)
    chains = [chain("WIDE", *processes, last), chain("TWIN", *processes)]
    with contextlib.closing(Slices(chains)) as simulation:
        simulation.start("WIDE")
        yield simulation


def test_a_wide_run_starts_in_slices_by_priority_and_outlives_a_crash(wide):
    assert wide.attempted() == [NAMES[-1], *NAMES[: SLICE - 1]]
    wide.crash(is_resumable=True)
    assert wide.finish() == ["success"]
    assert wide.attempted() == [NAMES[-1], *NAMES[:-1], "LAST"]


def test_two_wide_runs_both_get_some_of_each_slice(wide):
    wide.start("TWIN")
    wide.once(lambda uow: None)
    before = len(wide.attempted(2))
    assert SLICE < before < len(NAMES)
    assert wide.finish() == ["success"] * 2


def test_a_kill_ends_the_processes_that_have_no_attempt_yet(wide):
    wide.once(lambda uow: kill.kill_run(uow, uow.row(1), "by hand"))
    assert wide.finish() == ["killed"]
    assert len(wide.attempted()) == SLICE


def test_one_process_can_be_killed_before_it_has_an_attempt(wide):
    wide.once(lambda uow: kill.kill_process(uow, uow.run(1), NAMES[-2]))
    assert wide.finish() == ["failed"]
    assert set(NAMES) - set(wide.attempted()) == {NAMES[-2]}
