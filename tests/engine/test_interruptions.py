"""Kills, edits and clock changes that meet a run at an awkward moment."""

import contextlib
from dataclasses import replace
from functools import partial

import pytest

from runner.engine import kill, resume
from runner.engine.admit import admit
from runner.engine.backfill import Backfill
from runner.engine.firings import ManualRun, manual_firing
from runner.timing.slots import Slot
from support import chain, process, shell
from support.simulation import START, Simulation

KILL = partial(kill.kill_run, reason="killed by an operator")


def parent_and_items(first="LIST", iterable="serie", **keys):
    lists = shell(first, "true", output_iterable="ITEMS", **keys)
    cause = {"chain_id": "A", "process_id": first}
    return [
        chain("A", lists, shell("AFTER", "true", depends_process=first)),
        chain("EACH", "true", depends_chains=cause, iterable=iterable),
    ]


class Driver(Simulation):
    def start(self, chain_id):
        firing = manual_firing(self.project.chains[chain_id], ManualRun(), "manual")
        return self.transact(partial(admit, firing=firing)).status

    def succeed(self, chain_id=None):
        """End the oldest running attempt, or the oldest of a chain."""
        key = next(k for k, c in self.running.items() if chain_id in (None, c.run.chain.id))
        self.transact(self.ending(key, "success", items=(1, 2, 3)))

    def finish(self):
        while self.running:
            self.succeed()

    def statuses(self, chain_id):
        rows = self.rows("SELECT status FROM runs WHERE chain = ? ORDER BY seq", chain_id)
        return [row["status"] for row in rows]


@pytest.fixture
def simulate():
    with contextlib.ExitStack() as stack:
        yield lambda chains: stack.enter_context(contextlib.closing(Driver(chains)))


@pytest.mark.parametrize(
    ("is_fatal", "parent", "items"),
    [
        (True, "failed", ["success", "success", "killed"]),
        (False, "success", ["success", "success", "killed"]),
    ],
)
def test_an_item_that_is_killed_before_its_turn_counts_as_failed(simulate, is_fatal, parent, items):
    sim = simulate(parent_and_items(fail_on_child_fail=is_fatal))
    sim.start("A")
    sim.succeed()
    sim.on_run(4, KILL)
    assert len(sim.running) == 1
    sim.finish()
    assert (sim.statuses("A"), sim.statuses("EACH")) == ([parent], items)


@pytest.mark.parametrize("iterable", ["serie", "parallel"])
@pytest.mark.parametrize("successes_before_the_kill", [0, 1])
def test_a_resume_runs_the_items_that_a_kill_kept_from_starting(
    simulate, iterable, successes_before_the_kill
):
    sim = simulate(parent_and_items(iterable=iterable))
    sim.start("A")
    for _ in range(successes_before_the_kill):
        sim.succeed()
    sim.on_run(1, KILL)
    sim.finish()  # each ends well before the kill reaches it
    assert sim.statuses("A") == ["killed"]
    sim.on_run(1, resume.resume)
    sim.finish()
    assert (sim.statuses("A"), sim.statuses("EACH")) == (["success"], ["success"] * 3)
    assert len(sim.rows("SELECT * FROM attempts WHERE process = 'LIST'")) == 1


@pytest.mark.parametrize("edited", [parent_and_items("RENAMED"), [chain("OTHER", "true")]])
def test_a_run_keeps_its_child_chains_through_an_edit_and_a_crash(simulate, edited):
    sim = simulate(parent_and_items(on_lost="rerun"))
    sim.start("A")
    sim.reload(edited)
    sim.crash()
    sim.finish()
    assert (sim.statuses("A"), sim.statuses("EACH")) == (["success"], ["success"] * 3)


def test_a_child_chain_that_is_added_follows_only_later_runs(simulate):
    sim = simulate(parent_and_items()[:1])
    sim.start("A")
    sim.reload(parent_and_items())
    sim.finish()
    assert sim.statuses("EACH") == []
    sim.start("A")
    sim.finish()
    assert sim.statuses("EACH") == ["success"] * 3


def test_a_definition_of_the_first_format_keeps_its_children_for_every_item(simulate):
    cause = {"chain_id": "A", "process_id": "P1"}
    sim = simulate([chain("A", "true", iterable="serie"), chain("C", "true", depends_chains=cause)])
    first_format = replace(sim.project.chains["A"], children=None)
    firing = manual_firing(first_format, ManualRun(input_values=[1, 2, 3]), "manual")
    sim.transact(partial(admit, firing=firing))
    sim.finish()
    assert sim.statuses("C") == ["success"] * 3


def test_attempts_that_keep_parking_let_others_have_their_slot(simulate):
    sim = simulate([chain("A", "true", "true", "true")])
    sim.start("A")
    sim.set_clock(START + 1)
    sim.transact(sim.parking(next(iter(sim.running)), until=0))
    assert [claim.process.id for claim in sim.running.values()] == ["P2", "P3"]


def backfill(sim, *instants):
    asked, (entry,) = Backfill(sim.project.chains["A"], 0, False), sim.project.triggers["A"]
    firings = [(asked.firing(Slot(at), entry), entry) for at in instants]
    sim.transact(partial(asked.queue, firings=firings))


def test_replace_waits_for_a_backfill(simulate):
    hourly = [{"id": "schedule", "schedule_interval": "0 * * * *"}]
    sim = simulate([chain("A", "true", overlap="replace", triggers=hourly)])
    backfill(sim, START - 7200, START - 3600)
    sim.start("A")
    sim.start("A")
    assert not sim.to_kill
    sim.finish()
    assert sim.statuses("A") == ["success", "success", "skipped", "success"]


def test_replace_works_with_no_backlog_allowed(simulate):
    sim = simulate([chain("A", "true", overlap="replace", max_queued_runs=0)])
    assert [sim.start("A") for _ in range(3)] == ["accepted"] * 3
    sim.finish()
    assert sim.statuses("A") == ["killed", "skipped", "success"]


def test_a_run_whose_chain_has_no_room_does_not_hold_up_its_new_queue(simulate):
    sim = simulate([chain("A", "true", queue="north")])
    sim.start("A")
    hourly = [{"id": "schedule", "schedule_interval": "0 * * * *"}]
    other = chain("B", "true", queue="south")
    sim.reload([chain("A", "true", queue="south", triggers=hourly), other])
    backfill(sim, START - 3600)
    sim.start("B")
    assert (sim.statuses("A"), sim.statuses("B")) == (["running", "queued"], ["running"])
    sim.reload([chain("A", "true", queue="north"), other])
    sim.finish()
    assert (sim.statuses("A"), sim.statuses("B")) == (["success"] * 2, ["success"])


def test_ready_processes_start_although_the_clock_has_gone_back(simulate):
    queued = [shell(f"Q{n}", "true", queue="db") for n in range(2)]
    delayed = shell("P", "true", retries=1, retry_delay="10s")
    sim = simulate([chain("DELAYED", delayed), chain("A", "true", "true", "true", *queued)])
    sim.start("DELAYED")
    sim.transact(sim.ending(*sim.running, "failed"))
    sim.start("A")
    sim.set_clock(START - 3600)
    sim.finish()
    assert (sim.statuses("A"), sim.statuses("DELAYED")) == (["success"], ["running"])


def test_a_rename_during_a_run_drops_none_of_its_items(on_any_store):
    def plan(first):
        objects = {"objects": [{"n": 1}, {"n": 2}]}
        lists = process(first, "iterable", objects, depends_process="P1")
        lists["output_iterable"] = "PROCESS_EXEC_DATA_OUTPUT"
        cause = {"chain_id": "A", "process_id": first}
        each = chain("EACH", f"echo {first} @GV(n) >> out.txt", depends_chains=cause)
        held = chain("A", "until [ -e go ]; do sleep 0.02; done", lists)
        return held, each | {"iterable": "serie", "input": [{"n": "n"}]}

    sandbox = on_any_store
    sandbox.write(*plan("LIST"))
    daemon = sandbox.start()
    sandbox.run("start", "A")
    sandbox.write(*plan("RENAMED"))
    daemon.wait_for_log("reloaded")
    sandbox.write_file("go", "")
    sandbox.wait_for_runs(1, "A")
    assert sandbox.lines() == ["LIST 1", "LIST 2"]
