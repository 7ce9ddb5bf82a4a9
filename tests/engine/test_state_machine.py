"""Whatever happens in whatever order, the engine keeps its promises.

A new construct joins in three places: `plans` writes it, a rule drives it if it needs one, and an
invariant says what it promises. `ENGINE_EXAMPLES=20000` searches for longer.
"""

import contextlib
import json
import math
import os
from collections import Counter
from functools import partial

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from runner.engine import attempts, kill, pause, resume
from runner.engine.admit import admit, offer
from runner.engine.backfill import Backfill
from runner.engine.firings import ManualRun, manual_firing, trigger_firing
from runner.engine.schedule import starting_cursor, tick
from runner.plan.timetables import timetable_of
from runner.rules.catch_up import Policy, catch_up
from runner.sdk import Result
from runner.sdk.errors import ConflictError
from runner.timing.slots import Slot
from support import chain, shell
from support.simulation import SLOTS, START, Simulation

ROOTS = ("A", "B")
ITEMS = (1, 2, 3)
DELAY = 10
HOUR = 3600
PICK = st.integers(0, 7)


def some(**choices):
    """Each key with one of its choices. None leaves it out."""
    keys = st.fixed_dictionaries({key: st.sampled_from(among) for key, among in choices.items()})
    return keys.map(lambda chosen: {k: v for k, v in chosen.items() if v is not None})


PROCESS_KEYS = some(
    fail_on_child_fail=[True, None],
    retries=[None, 1],
    retry_delay=[None, f"{DELAY}s"],
    queue=[None, None, "db"],
    on_lost=[None, "rerun"],
    chain_action_on_fail=[None, None, "continue", "retry"],
)
CHAIN_KEYS = some(
    overlap=[None, "replace", "skip"],
    queue=[None, "north", "south"],
    max_concurrent_runs=[None, None, 2],
    max_queued_runs=[None, None, 0, 3],
    priority=[None, 1],
    iterable=[None, None, None, "serie", "parallel"],
    retries=[None, 1],
    retry_delay=[None, f"{DELAY}s"],
)


@st.composite
def plans(draw):
    """Two scheduled chains, with a child, a grandchild or a dependent."""

    def processes(first):
        made = [shell(first, "true", output_iterable="ITEMS", **draw(PROCESS_KEYS))]
        if needs := draw(st.sampled_from([None, "after", "beside", "on failure"])):
            depends = {"after": first, "on failure": {"$fail": first}}.get(needs)
            made.append(shell("LAST", "true", depends_process=depends, **draw(PROCESS_KEYS)))
        return made

    def following(chain_id, parent, process_id):
        keys = draw(
            some(iterable=["serie", "parallel", None], abort_iteration_serie_on_error=[None, True])
        )
        cause = {"chain_id": parent, "process_id": process_id}
        return chain(chain_id, *processes("FIRST"), depends_chains=cause, **keys)

    first = draw(st.sampled_from(["FIRST", "RENAMED"]))
    hourly = [{"id": "schedule", "schedule_interval": "0 * * * *"}]
    chains = [chain(name, *processes(first), triggers=hourly, **draw(CHAIN_KEYS)) for name in ROOTS]
    more = draw(st.sampled_from(["child", "child", "grandchild", "dependent"]))
    if more in ("child", "grandchild"):
        chains.append(following("CHILD", draw(st.sampled_from(ROOTS)), first))
    if more == "grandchild":
        chains.append(following("GRANDCHILD", "CHILD", "FIRST"))
    if more == "dependent":
        chains.append(chain("NEXT", *processes("FIRST"), depends_chains=["A"], **draw(CHAIN_KEYS)))
    return chains


def items_of(chain_id):
    return ITEMS if chain_id in ROOTS else ITEMS[:2]


def picked(things, pick):
    things = list(things)
    return things[pick % len(things)]


class EngineMachine(RuleBasedStateMachine):
    @initialize(plan=plans(), redoes_work=st.booleans(), rounds=st.integers(0, 2))
    def start(self, plan, redoes_work, rounds):
        self.sim, self.plan = Simulation(plan), plan
        self.sim.redoes_work = redoes_work
        self.acknowledged = set()
        self.keys = {}
        self.backfilled = set()
        self.accepted_with = {}
        """The plan of the moment at which each run without a parent appeared."""
        self.parked_until = {}
        self.paused = set()
        self.resumed_by_hand = set()
        self.cursors = dict.fromkeys(ROOTS)
        self.before = {}
        """Each run as it was after the last step."""
        for chain_id in ROOTS:  # so that few steps are spent on getting something under way
            self.tick(chain_id)
            self.start_by_hand(chain_id)
        self.all_succeed_together(rounds)

    def runs(self, where="1"):
        return self.sim.rows(f"SELECT * FROM runs WHERE {where} ORDER BY seq")

    def attempts(self, where="1"):
        return self.sim.rows(f"SELECT * FROM attempts WHERE {where} ORDER BY run, number")

    # Rules

    @rule(
        chain_id=st.sampled_from(ROOTS),
        key=st.sampled_from([None, None, "k"]),
        times=st.integers(1, 3),
    )
    def fire(self, chain_id, key, times):
        for _ in range(times):
            project = self.sim.project
            (entry,) = project.triggers[chain_id]

            def work(uow, entry=entry):
                firing = trigger_firing(uow.project.chains[chain_id], entry)
                firing.key, firing.overlap = key, "queue"
                return offer(uow, entry, firing)

            before = self.runs("ended_at IS NULL"), self.attempts()
            outcome = self.sim.transact(work)
            if outcome.status != "duplicate":
                self.admission_follows_the_plan(chain_id, before[0], outcome)
            if outcome.status == "accepted":
                self.acknowledged.add(outcome.run_id)
            else:
                after = self.runs("ended_at IS NULL"), self.attempts()
                assert after == before, f"a firing that was {outcome.status} changed other runs"
            if key and outcome.run_id:
                assert self.keys.setdefault((chain_id, key), outcome.run_id) == outcome.run_id

    def admission_follows_the_plan(self, chain_id, unfinished, outcome):
        (written,) = (one for one in self.plan if one["id"] == chain_id)
        own = [run for run in unfinished if run["chain"] == chain_id and run["parent"] is None]
        is_busy = sum(not run["held"] for run in own) >= written.get("max_concurrent_runs", 1)
        is_skipped = chain_id in self.paused or (is_busy and written.get("overlap") == "skip")
        assert (outcome.status == "skipped") == is_skipped
        if outcome.status == "accepted":
            queued = self.runs(f"chain = '{chain_id}' AND status = 'queued' AND parent IS NULL")
            assert len(queued) <= (written.get("max_queued_runs", math.inf) or 1)
            if is_busy and written.get("overlap") == "replace":
                left = {run["id"] for run in queued if not run["held"]} - self.backfilled
                assert left <= {outcome.run_id}

    @rule(chain_id=st.sampled_from(ROOTS))
    def tick(self, chain_id):
        project, now = self.sim.project, self.sim.now
        (entry,) = project.triggers[chain_id]
        timetable, policy = timetable_of(project, entry), Policy("all", math.inf)
        cursor = self.sim.transact(
            partial(starting_cursor, entry=entry, timetable=timetable, known=self.cursors[chain_id])
        )
        found = catch_up(timetable, policy, cursor.at, now, -math.inf, 100)
        self.cursors[chain_id] = self.sim.transact(
            partial(tick, entry=entry, known=cursor, found=found, screened={})
        ).cursor

    @rule(chain_id=st.sampled_from(ROOTS))
    def start_by_hand(self, chain_id):
        asked = ManualRun(input_values=[1, 2])  # a chain that is iterable has a child run for each
        firing = manual_firing(self.sim.project.chains[chain_id], asked, "manual")
        if (outcome := self.sim.transact(partial(admit, firing=firing))).status == "accepted":
            self.acknowledged.add(outcome.run_id)

    @rule(chain_id=st.sampled_from(ROOTS), hours=st.integers(1, 3))
    def backfill(self, chain_id, hours):
        project, known = self.sim.project, {run["id"] for run in self.runs()}
        slots = [(Slot(START - n * HOUR), *project.triggers[chain_id]) for n in range(hours, 0, -1)]
        self.sim.transact(partial(Backfill(project.chains[chain_id], 0, False).queue, slots=slots))
        made = {run["id"] for run in self.runs("parent IS NULL AND status != 'skipped'")} - known
        self.backfilled |= made
        self.acknowledged |= made

    @precondition(lambda self: self.sim.running)
    @rule(pick=PICK)
    def succeed(self, pick):
        self.sim.transact(self.ending(picked(self.sim.running, pick), "success"))

    @precondition(lambda self: self.sim.running)
    @rule(rounds=st.integers(1, 4))
    def all_succeed_together(self, rounds):
        for _ in range(rounds):
            if endings := [self.ending(key, "success") for key in list(self.sim.running)]:
                self.sim.transact(*endings)

    @precondition(lambda self: self.sim.running)
    @rule(pick=PICK, status=st.sampled_from(["failed", "timeout"]))
    def fail(self, pick, status):
        self.sim.transact(self.ending(picked(self.sim.running, pick), status))

    @precondition(lambda self: self.sim.to_kill)
    @rule(pick=PICK)
    def obey_a_kill(self, pick):
        self.sim.transact(self.ending(picked(sorted(self.sim.to_kill), pick), "killed"))

    def ending(self, key, status):
        return self.sim.ending(key, status, items_of(self.sim.running[key].run.chain.id))

    def parking(self, key, seconds):
        self.parked_until[key] = self.sim.now + seconds
        return self.sim.parking(key, self.sim.now + seconds)

    @precondition(lambda self: self.sim.running)
    @rule(pick=PICK, seconds=st.sampled_from([0, DELAY, math.inf]))
    def park(self, pick, seconds):
        self.sim.transact(self.parking(picked(self.sim.running, pick), seconds))

    @precondition(lambda self: self.sim.running)
    @rule(pick=PICK, does=st.sampled_from(["success", "failed", "park"]), kill_first=st.booleans())
    def kill_in_the_same_commit(self, pick, does, kill_first):
        key = picked(self.sim.running, pick)

        def killing(uow):
            with contextlib.suppress(ConflictError):
                kill.kill_run(uow, uow.row(key[0]), "killed by an operator")

        works = [self.parking(key, DELAY) if does == "park" else self.ending(key, does), killing]
        self.sim.transact(*(reversed(works) if kill_first else works))

    @precondition(lambda self: self.attempts("ended_at IS NULL AND started_at IS NOT NULL"))
    @rule(pick=PICK, error=st.sampled_from([None, "rejected"]))
    def complete(self, pick, error=None):
        attempt = picked(self.attempts("ended_at IS NULL AND started_at IS NOT NULL"), pick)
        (run,) = self.runs(f"seq = {attempt['run']}")
        work = partial(
            attempts.complete, marker=f"{run['id']}.{attempt['number']}", result=Result(error)
        )
        try:
            self.sim.transact(work)
        except ConflictError:
            assert attempt["completion"] or attempt["stop_requested"]
        else:
            assert not attempt["completion"], "an attempt took two results"

    @precondition(lambda self: self.runs("ended_at IS NULL"))
    @rule(pick=PICK)
    def kill_run(self, pick):
        seq = picked(reversed(self.runs("ended_at IS NULL")), pick)["seq"]
        self.sim.on_run(seq, partial(kill.kill_run, reason="killed by an operator"))

    @precondition(lambda self: self.runs("status = 'queued'"))
    @rule(pick=PICK)
    def kill_a_queued_run(self, pick):
        seq = picked(reversed(self.runs("status = 'queued'")), pick)["seq"]
        self.sim.on_run(seq, partial(kill.kill_run, reason="killed by an operator"))

    @precondition(lambda self: self.attempts("ended_at IS NULL"))
    @rule(pick=PICK)
    def kill_process(self, pick):
        attempt = picked(self.attempts("ended_at IS NULL"), pick)
        self.sim.transact(
            lambda uow: kill.kill_process(uow, uow.run(attempt["run"]), attempt["process"])
        )

    @precondition(lambda self: self.runs("status IN ('failed', 'killed')"))
    @rule(pick=PICK)
    def resume_run(self, pick):
        run = picked(self.runs("status IN ('failed', 'killed')"), pick)
        with contextlib.suppress(ConflictError) if run["parent"] else contextlib.nullcontext():
            self.sim.on_run(run["seq"], resume.resume)
            self.resumed_by_hand.add(run["seq"])

    @rule(chain_id=st.sampled_from(ROOTS))
    def pause_or_unpause(self, chain_id):
        change = pause.unpause if chain_id in self.paused else pause.pause
        assert self.sim.transact(partial(change, chain_id=chain_id))
        self.paused ^= {chain_id}

    @rule(plan=plans())
    def reload(self, plan):
        self.plan = plan
        self.sim.reload(plan)

    @rule(chain_id=st.sampled_from(ROOTS), queue=st.sampled_from(["north", "south", "zero"]))
    def move_to_another_queue(self, chain_id, queue):
        self.reload([one | {"queue": queue} if one["id"] == chain_id else one for one in self.plan])

    @rule(is_resumable=st.booleans())
    def crash(self, is_resumable):
        self.parked_until |= dict.fromkeys(self.sim.running, self.sim.now)
        self.sim.crash(is_resumable=is_resumable)

    @rule(seconds=st.sampled_from([1, DELAY, HOUR, -HOUR]))
    def move_clock(self, seconds):
        self.sim.set_clock(self.sim.now + seconds)
        if seconds < 0:
            self.sim.transact(lambda uow: None)  # a daemon learns of it in its next transaction

    def teardown(self):
        """Left alone, with no more failures, everything comes to an end."""
        if not hasattr(self, "sim"):
            return
        with contextlib.closing(self.sim):
            if getattr(self, "is_sound", False):
                for chain_id in sorted(self.paused):
                    self.pause_or_unpause(chain_id)
                for _ in range(1000):
                    if not self.finish_something():
                        break
                self.promises_hold()
                assert self.runs("ended_at IS NULL") == []

    def finish_something(self):
        sim = self.sim
        if sim.running:
            self.all_succeed_together(1)
        elif self.attempts("ended_at IS NULL AND started_at IS NOT NULL AND completion IS NULL"):
            self.complete_a_parked_one()
        elif waiting := self.attempts("status = 'queued'"):
            sim.set_clock(max(sim.now, *(attempt["due_at"] for attempt in waiting)))
        else:
            return False
        self.note_new_runs()
        return True

    def complete_a_parked_one(self):
        open_ones = self.attempts("ended_at IS NULL AND started_at IS NOT NULL")
        self.complete(next(n for n, one in enumerate(open_ones) if not one["completion"]))

    # Invariants

    @invariant()
    def promises_hold(self):
        self.is_sound = False
        self.note_new_runs()
        runs, tries = self.runs(), self.attempts()
        self.counters_match_rows(runs, tries)
        self.nothing_runs_twice(runs, tries)
        self.nothing_that_could_run_stands_still(runs, tries)
        self.nothing_acknowledged_is_lost(runs, tries)
        self.no_run_starts_out_of_turn(runs)
        for run in runs:
            if run["status"] == "success":
                self.all_its_work_succeeded(run, runs, tries)
        self.is_sound = True

    def note_new_runs(self):
        for run in self.runs("parent IS NULL"):
            self.accepted_with.setdefault(run["seq"], self.plan)

    def counters_match_rows(self, runs, tries):
        roots = [run for run in runs if run["parent"] is None]
        for row in self.sim.rows("SELECT * FROM chains"):
            statuses = Counter(run["status"] for run in roots if run["chain"] == row["id"])
            assert (row["running"], row["queued"]) == (statuses["running"], statuses["queued"])
        inside = Counter(run["lane"] for run in roots if run["status"] == "running")
        inside += Counter(one["queue"] for one in tries if one["status"] in ("queued", "running"))
        for row in self.sim.rows("SELECT * FROM queues"):
            assert row["running"] == inside[row["lane"]] <= 1
        running = {(one["run"], one["number"]) for one in tries if one["status"] == "running"}
        assert running == self.sim.running.keys()
        assert self.busy_slots <= SLOTS

    def nothing_runs_twice(self, runs, tries):
        started = Counter(c.attempt.key for c in self.sim.claimed if not c.has_started_before)
        assert set(started.values()) <= {1}
        passes = self.sim.rows("SELECT run, number FROM steps WHERE kind = 'retry'")
        done, under_way = set(), set()
        for one in tries:
            pass_number = sum(
                p["run"] == one["run"] and p["number"] < one["number"] for p in passes
            )
            step = one["run"], one["process"], pass_number
            assert step not in done, f"{step} ran again after it had succeeded"
            assert step[:2] not in under_way, f"{step} has two attempts at once"
            if one["status"] == "success":
                done.add(step)
            elif one["ended_at"] is None:
                under_way.add(step[:2])
        instants = Counter(
            (run["chain"], run["scheduled_at"])
            for run in runs
            if run["key"] not in (None, "k") and run["status"] != "skipped"
        )
        assert set(instants.values()) <= {1}, "an instant has two runs"
        in_series = Counter(
            (run["parent"], run["brood"], run["chain"])
            for run in runs
            if run["link"] == "serie" and run["status"] == "running"
            if run["seq"] not in self.resumed_by_hand
        )
        assert set(in_series.values()) <= {1}, "two items of a series run at once"

    def nothing_that_could_run_stands_still(self, runs, tries):
        sim, limits = self.sim, self.limits
        running = [run for run in runs if run["status"] == "running"]
        busy = {one["run"] for one in tries if one["ended_at"] is None}
        busy |= {run["parent"] for run in running}
        assert [run["seq"] for run in running if run["seq"] not in busy] == []

        heads = {}
        for run in sorted(runs, key=lambda run: -run["priority"]):
            if run["status"] == "queued" and run["parent"] is not None:
                assert any(
                    (other["parent"], other["chain"]) == (run["parent"], run["chain"])
                    for other in running
                ), f"item {run['seq']} waits for no other"
            elif run["status"] == "queued" and not run["held"]:
                heads.setdefault(run["lane"], run)
        for queue, head in heads.items():
            is_taken = queue.startswith("queue:") and any(run["lane"] == queue for run in running)
            of_chain = sum(r["chain"] == head["chain"] and r["parent"] is None for r in running)
            assert is_taken or of_chain >= limits.get(head["chain"], 1), f"{queue} is stalled"

        inside = {one["queue"] for one in tries if one["status"] in ("queued", "running")}
        made_at = {(s["run"], s["number"]): s["at"] for s in sim.rows("SELECT * FROM steps")}
        for one in tries:
            key = one["run"], one["number"]
            if one["status"] == "held":
                assert one["queue"] in inside, f"{one['queue']} is stalled"
            elif one["status"] == "queued" and (self.busy_slots < SLOTS or one["pool"] == "idle"):
                if one["started_at"] is None:
                    has_delay = one["due_at"] > made_at[key]
                    assert has_delay and one["due_at"] > sim.now, f"attempt {key} could run"  # noqa: PT018
                else:
                    is_wanted = one["completion"] or one["stop_requested"]
                    assert self.parked_until[key] > sim.now, f"parked attempt {key} is due"
                    assert not is_wanted, f"parked attempt {key} has been woken"

    def no_run_starts_out_of_turn(self, runs):
        """A reload may leave more runs under way than a chain allows, but then none is added."""
        roots = [run for run in runs if run["parent"] is None]
        running = Counter(run["chain"] for run in roots if run["status"] == "running")
        for run in roots:
            before = self.before.get(run["seq"], {})
            if run["status"] == "running" != before.get("status"):
                assert running[run["chain"]] <= self.limits.get(run["chain"], 1)
                assert not (before.get("held") and run["chain"] in self.paused)
        self.before = {run["seq"]: run for run in roots}

    @property
    def busy_slots(self):
        return sum(claim.attempt.pool == "process" for claim in self.sim.running.values())

    @property
    def limits(self):
        return {one["id"]: one.get("max_concurrent_runs", 1) for one in self.plan}

    def nothing_acknowledged_is_lost(self, runs, tries):
        by_id = {run["id"]: run for run in runs}
        for run in map(by_id.get, self.acknowledged):
            assert run["status"] != "skipped" or "replaced" in run["reason"]
        for one in tries:
            if one["completion"] and one["status"] in ("success", "failed", "timeout", "lost"):
                error = json.loads(one["completion"])["error"]
                assert one["status"] == ("failed" if error else "success"), "a result was dropped"
        assert all(
            run["reason"] for run in runs if run["status"] in ("skipped", "killed", "failed")
        )
        for run_id in self.backfilled:
            assert "replaced" not in (by_id[run_id]["reason"] or ""), "a backfill was replaced"

    def all_its_work_succeeded(self, run, runs, tries):
        """By the plan that its topmost run was accepted with, whatever the plan is now."""
        root = run
        while root["parent"]:
            root = runs[root["parent"] - 1]
        plan = self.accepted_with[root["seq"]]
        (written,) = (one for one in plan if one["id"] == run["chain"])
        if items := json.loads(run["inputs"]).get("items"):
            statuses = [child["status"] for child in runs if child["parent"] == run["seq"]]
            assert statuses == ["success"] * len(items)
            return
        latest = "SELECT kind, max(number) AS n FROM steps WHERE run = ? GROUP BY kind"
        since = {row["kind"]: row["n"] for row in self.sim.rows(latest, run["seq"])}
        last = {  # a retry of the chain starts over, and a resume keeps only the successes
            one["process"]: one
            for one in tries
            if one["run"] == run["seq"] and one["number"] > since.get("retry", 0)
            if one["status"] == "success" or one["number"] > since.get("resume", 0)
        }
        for process in written["processes"]:
            attempt, may_fail = (
                last.get(process["id"]),
                process.get("chain_action_on_fail") == "continue",
            )
            if attempt is None:
                first = written["processes"][0]
                is_ignored = isinstance(process["depends_process"], dict) or (
                    first.get("chain_action_on_fail") == "continue"
                )
                assert process["depends_process"] and is_ignored, f"{process['id']} never ran"  # noqa: PT018
            elif attempt["status"] != "success":
                assert may_fail, f"{process['id']} is {attempt['status']}"
            else:
                self.all_its_children_succeeded(run, process, attempt, plan, runs)

    def all_its_children_succeeded(self, run, process, attempt, plan, runs):
        cause = {"chain_id": run["chain"], "process_id": process["id"]}
        children = [
            child
            for child in runs
            if (child["parent"], child["parent_process"]) == (run["seq"], process["id"])
            if child["brood"] > attempt["number"]
        ]
        items = len(items_of(run["chain"]))
        expected = {
            one["id"]: items if "iterable" in one else 1
            for one in plan
            if one.get("depends_chains") == cause
        }
        assert Counter(child["chain"] for child in children) == expected, json.dumps(cause)
        if process.get("fail_on_child_fail") and process.get("chain_action_on_fail") != "continue":
            assert {child["status"] for child in children} <= {"success"}


TestEngine = pytest.mark.timeout(3600)(EngineMachine.TestCase)  # shrinking a failure takes long
TestEngine.settings = settings(
    max_examples=int(os.environ.get("ENGINE_EXAMPLES", "400")), stateful_step_count=30
)
