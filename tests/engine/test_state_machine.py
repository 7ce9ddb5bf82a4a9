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

from runner.engine import attempts, kill, pause, rerun, resume, unit_of_work
from runner.engine.admit import admit, offer
from runner.engine.backfill import Backfill
from runner.engine.firings import ManualRun, manual_firing, trigger_firing
from runner.engine.schedule import starting_cursor, tick
from runner.plan.problems import PlanError
from runner.plan.timetables import timetable_of
from runner.rules.catch_up import Policy, catch_up
from runner.sdk import Result
from runner.sdk.errors import ConflictError, NotFoundError
from runner.timing.slots import Slot
from support import chain, shell
from support.simulation import POOLS, SLOTS, START, Simulation, load

ROOTS = ("A", "B")
ITEMS = (1, 2, 3)
DELAY = 10
HOUR = 3600
SLICE = unit_of_work.SLICE
RESUMABLE = "parent IS NULL AND status IN ('failed', 'killed')"
RERUNNABLE = "parent IS NULL AND ended_at IS NOT NULL"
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
MORE_PROCESS_KEYS = some(
    for_each=[None, None, [1, 2, 3], []],
    pools=[None, None, "gpu", {"cpu": 2}, ["cpu", "gpu"], "of-@GV(CHAIN_ID)"],
    priority=[None, 1],
    on_resume=[None, None, "rerun"],
    timeout=[None, None, f"{DELAY}s"],
    repeat=[
        *[None] * 4,
        {"every": f"{DELAY}s"},
        {"until": "@GV(DONE)", "every": f"{DELAY}s", "deadline": "1h"},
    ],
)
MORE_CHAIN_KEYS = some(pools=[None, None, "cpu", ["cpu", "gpu"]], timeout=[None, None, None, "1h"])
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
def any_plans(draw):
    """Two scheduled chains, with a child, a grandchild or a dependent, and one to call."""
    is_runnerty = draw(st.sampled_from([True, False, False]))

    def one(name, *, may_call, **keys):
        made = shell(name, "true", **keys, **draw(PROCESS_KEYS))
        if not is_runnerty:
            made |= draw(MORE_PROCESS_KEYS)
            if "for_each" in made:
                made["max_parallel"] = draw(st.integers(1, 3))
            if may_call and draw(st.integers(0, 2)) == 0:
                made["call"] = made.pop("exec") and "CALLED"
        return made

    def whole(chain_id, first="FIRST", **keys):
        more = partial(one, may_call=chain_id != "CALLED")
        made = [more(first, output_iterable="ITEMS")]
        if needs := draw(st.sampled_from([None, "after", "beside", "on failure"])):
            depends = {"after": first, "on failure": {"$fail": first}}.get(needs)
            made.append(more("LAST", depends_process=depends))
        if not is_runnerty:
            keys |= draw(MORE_CHAIN_KEYS)
            if draw(st.booleans()):
                keys["finally"] = [more("FINAL")]
        return chain(chain_id, *made, **keys)

    def following(chain_id, parent, process_id):
        keys = draw(
            some(
                iterable=["serie", "parallel", None],
                abort_iteration_serie_on_error=[None, True],
                max_concurrent_runs=[None, None, 2],
            )
        )
        return whole(
            chain_id, depends_chains={"chain_id": parent, "process_id": process_id}, **keys
        )

    first = draw(st.sampled_from(["FIRST", "RENAMED"]))
    hourly = [{"id": "schedule", "schedule_interval": "0 * * * *"}]
    chains = [whole(name, first, triggers=hourly, **draw(CHAIN_KEYS)) for name in ROOTS]
    more = draw(st.sampled_from(["child", "child", "grandchild", "dependent"]))
    if more in ("child", "grandchild"):
        chains.append(following("CHILD", draw(st.sampled_from(ROOTS)), first))
    if more == "grandchild":
        chains.append(following("GRANDCHILD", "CHILD", "FIRST"))
    if more == "dependent":
        chains.append(whole("NEXT", depends_chains=["A"], **draw(CHAIN_KEYS)))
    return [*chains, whole("CALLED", **draw(some(queue=[None, "north"])))]


def may_deadlock(*plans):
    """Whether runs of these plans, side by side, wait for more of a pool than can come free."""
    apart = []
    for number, plan in enumerate(plans):
        text = json.dumps(plan)
        for name in (*ROOTS, "CHILD", "GRANDCHILD", "NEXT", "CALLED"):
            text = text.replace(f'"{name}"', f'"{name}{number}"')
        apart += json.loads(text)
    try:
        return any("wait for each other" in warning.message for warning in load(apart).warnings)
    except PlanError as error:
        if all("lends it" in problem.message for problem in error.problems if problem.is_error):
            return True
        raise


def plans():
    return any_plans().filter(lambda plan: not may_deadlock(plan))


def needs_of(row, line):
    if row["pools"]:
        return json.loads(row["pools"])
    return {line: 1} if line and not line.startswith("chain:") else {}


def size_of(pool):
    kind, name, *_ = pool.split(":")
    return int(name) if kind == "lent" else POOLS.get(name, 1) if kind == "pool" else 1


def processes_of(written):
    return {one["id"]: one for one in [*written["processes"], *written.get("finally", ())]}


def items_of(chain_id):
    return ITEMS if chain_id in ROOTS else ITEMS[:2]


def picked(things, pick):
    things = list(things)
    return things[pick % len(things)]


class EngineMachine(RuleBasedStateMachine):
    @initialize(
        plan=plans(),
        redoes_work=st.booleans(),
        rounds=st.integers(0, 2),
        slice_size=st.sampled_from([1, 2, SLICE]),
    )
    def start(self, plan, redoes_work, rounds, slice_size):
        unit_of_work.SLICE = slice_size
        self.sim, self.plan, self.plans = Simulation(plan), plan, [plan]
        self.sim.redoes_work = redoes_work
        self.plan_of = {one.version: plan for one in self.sim.project.chains.values()}
        self.acknowledged = set()
        self.keys = {}
        self.backfilled = set()
        self.accepted_with = {}
        """The version of its chain that each run without a parent should have."""
        self.redefined = set()
        """The runs that have gone on with a later plan."""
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
        query = f"SELECT * FROM attempts WHERE process != '' AND {where} ORDER BY run, number"
        return self.sim.rows(query)

    def completable(self):
        open_ones = self.attempts("ended_at IS NULL AND started_at IS NOT NULL")
        return [one for one in open_ones if not self.delegates(one)]

    def written(self, run):
        """A run's chain as it was written, and the plan that it was in."""
        plan = self.plan_of[run["definition"]]
        chain_id, _, item_of = run["chain"].partition("/")
        (written,) = (one for one in plan if one["id"] == chain_id)
        if item_of:
            whole = processes_of(written)[item_of]
            keys = ("id", "exec", "call", "timeout")
            written = {"processes": [{key: whole[key] for key in keys if key in whole}]}
        return written, plan

    def process_of(self, attempt):
        (run,) = self.runs(f"seq = {attempt['run']}")
        return processes_of(self.written(run)[0]).get(attempt["process"], {})

    def is_redefined(self, run):
        while run["seq"] not in self.redefined and run["parent"]:
            (run,) = self.runs(f"seq = {run['parent']}")
        return run["seq"] in self.redefined

    def delegates(self, attempt):
        return bool(self.process_of(attempt).keys() & {"call", "for_each"})

    def done_by_hand(self, run):
        query = "SELECT process FROM steps WHERE run = ? AND kind = 'done_by_hand'"
        return {row["process"] for row in self.sim.rows(query, run)}

    def entries(self, run, *kinds):
        """The numbers of a run's journal entries of these kinds."""
        found = self.sim.rows("SELECT number, kind FROM steps WHERE run = ? ORDER BY 1", run)
        return [row["number"] for row in found if row["kind"] in kinds]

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
            if key and outcome.status in ("accepted", "duplicate"):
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
        (entry,), asked = project.triggers[chain_id], Backfill(project.chains[chain_id], 0, False)
        slots = [Slot(START - n * HOUR) for n in range(hours, 0, -1)]
        firings = [(asked.firing(slot, entry), entry) for slot in slots]
        self.sim.transact(partial(asked.queue, firings=firings))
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

    @precondition(lambda self: self.sim.running)
    @rule(pick=PICK)
    def not_yet(self, pick):
        key = picked(self.sim.running, pick)
        self.sim.transact(self.ending(key, "success", not_yet=True))

    @precondition(lambda self: self.sim.to_kill)
    @rule(pick=PICK)
    def obey_a_kill(self, pick):
        self.sim.transact(self.ending(picked(sorted(self.sim.to_kill), pick), "killed"))

    def ending(self, key, status, *, not_yet=False):
        items = items_of(self.sim.running[key].run.chain.id)
        return self.sim.ending(key, status, items, not_yet=not_yet)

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

    @precondition(lambda self: self.completable())
    @rule(pick=PICK, error=st.sampled_from([None, "rejected"]))
    def complete(self, pick, error=None):
        attempt = picked(self.completable(), pick)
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

    @precondition(lambda self: self.runs(f"{RESUMABLE} AND started_at IS NOT NULL"))
    @rule(pick=PICK, latest=st.booleans(), done=st.sampled_from([None, "FIRST", "LAST", "FINAL"]))
    def resume_with_changes(self, pick, latest, done):
        run = picked(self.runs(f"{RESUMABLE} AND started_at IS NOT NULL"), pick)

        def change(uow, row):
            if latest:
                resume.take_latest(uow, row)
            if done:
                resume.mark_done(uow, resume.with_process(uow, row, done), done)
            resume.resume(uow, row)

        with contextlib.suppress(ConflictError, NotFoundError):
            self.sim.on_run(run["seq"], change)
            if latest:
                self.accepted_with[run["seq"]] = self.sim.project.chains[run["chain"]].version
                self.redefined.add(run["seq"])

    @precondition(lambda self: self.runs(RERUNNABLE))
    @rule(pick=PICK)
    def rerun_run(self, pick):
        run = picked(self.runs(RERUNNABLE), pick)
        with contextlib.suppress(ConflictError):
            outcome = self.sim.transact(lambda uow: rerun.rerun(uow, uow.row(run["seq"]), "ana"))
            if outcome.status == "accepted":
                self.acknowledged.add(outcome.run_id)
                (new,) = self.runs(f"id = '{outcome.run_id}'")
                assert (new["scheduled_at"], new["inputs"]) == (run["scheduled_at"], run["inputs"])

    @rule(chain_id=st.sampled_from(ROOTS))
    def pause_or_unpause(self, chain_id):
        change = pause.unpause if chain_id in self.paused else pause.pause
        assert self.sim.transact(partial(change, chain_id=chain_id))
        self.paused ^= {chain_id}

    @rule(plan=plans())
    def reload(self, plan):
        if not may_deadlock(*self.plans, plan):
            self.plan = plan
            self.plans.append(plan)
            self.sim.reload(plan)
            self.plan_of |= {one.version: plan for one in self.sim.project.chains.values()}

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
        with contextlib.ExitStack() as stack:
            stack.callback(self.sim.close)
            stack.callback(setattr, unit_of_work, "SLICE", SLICE)
            if getattr(self, "is_sound", False):
                for chain_id in sorted(self.paused):
                    self.pause_or_unpause(chain_id)
                for _ in range(5000):
                    if not self.finish_something():
                        break
                self.promises_hold()
                assert self.runs("ended_at IS NULL") == []
                assert self.sim.rows("SELECT * FROM attempts WHERE ended_at IS NULL") == []

    def finish_something(self):
        sim = self.sim
        if sim.running:
            self.all_succeed_together(1)
        elif parked := [n for n, one in enumerate(self.completable()) if not one["completion"]]:
            self.complete(parked[0])
        elif waiting := self.attempts("status = 'queued' AND started_at IS NULL"):
            sim.set_clock(max(sim.now, *(attempt["due_at"] for attempt in waiting)))
        else:
            return False
        self.note_new_runs()
        return True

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
        self.no_limit_is_passed(runs, tries)
        for run in (run for run in runs if run["definition"] and not self.is_redefined(run)):
            self.its_order_is_kept(run, [one for one in tries if one["run"] == run["seq"]])
            if run["status"] == "success":
                self.all_its_work_succeeded(run, runs, tries)
        self.is_sound = True

    def note_new_runs(self):
        for run in self.runs("parent IS NULL"):
            if run["definition"] and run["seq"] not in self.accepted_with:
                known = self.sim.project.chains.get(run["chain"])
                self.accepted_with[run["seq"]] = known.version if known else run["definition"]
            assert run["definition"] == self.accepted_with.get(run["seq"]), "its plan has changed"

    def counters_match_rows(self, runs, tries):
        roots = [run for run in runs if run["parent"] is None]
        for row in self.sim.rows("SELECT * FROM chains"):
            statuses = Counter(run["status"] for run in roots if run["chain"] == row["id"])
            assert (row["running"], row["queued"]) == (statuses["running"], statuses["queued"])
        counted = {row["lane"]: row["running"] for row in self.sim.rows("SELECT * FROM queues")}
        assert +Counter(counted) == self.in_use(runs, tries)
        assert all(used >= 0 for used in counted.values())
        running = {(one["run"], one["number"]) for one in tries if one["status"] == "running"}
        assert running == self.sim.running.keys()
        assert self.busy_slots <= SLOTS

    def holders(self, runs, tries):
        holds = ("queued", "running")
        return [
            *(needs_of(run, run["lane"]) for run in runs if run["status"] == "running"),
            *(needs_of(one, one["queue"]) for one in tries if one["status"] in holds),
        ]

    def in_use(self, runs, tries):
        return sum(map(Counter, self.holders(runs, tries)), Counter())

    def no_limit_is_passed(self, runs, tries):
        holders = self.holders(runs, tries)
        for pool, used in self.in_use(runs, tries).items():
            is_alone = sum(pool in needs for needs in holders) == 1  # it may outweigh a lent share
            assert used <= size_of(pool) or (is_alone and pool.startswith("lent:")), pool
        under_way = Counter(
            (run["parent"], run["parent_process"], run["chain"], run["link"])
            for run in runs
            if run["parent"] and run["status"] == "running"
            if run["seq"] not in self.resumed_by_hand
        )
        for (parent, process_id, chain_id, link), count in under_way.items():
            if not self.is_redefined(runs[parent - 1]):
                assert count <= self.items_at_once(runs[parent - 1], process_id, chain_id, link)

    def items_at_once(self, parent, process_id, chain_id, link):
        written, plan = self.written(parent)
        if link in ("item", "call"):
            return processes_of(written)[process_id].get("max_parallel", 1)
        (child,) = (one for one in plan if one["id"] == chain_id)
        return child.get("max_concurrent_runs", math.inf) if link == "parallel" else 1

    def its_order_is_kept(self, run, tries):
        """`finally` comes last and always, what is run again comes first, and a timeout ends it."""
        written, seq = self.written(run)[0], run["seq"]
        if run["started_at"] is None or "items" in json.loads(run["inputs"]):
            return
        resumed = max(self.entries(seq, "resume"), default=0)
        now = [one for one in tries if one["number"] > resumed]
        last_try = [
            one for one in now if one["number"] > max(self.entries(seq, "retry"), default=0)
        ]
        finals = [one for one in last_try if one["process"] == "FINAL"]
        if finals:
            body = [one for one in last_try if one["process"] != "FINAL"]
            assert all(one["ended_at"] and one["number"] < finals[0]["number"] for one in body)
        by_hand = self.done_by_hand(seq)
        assert finals or run["ended_at"] is None or "finally" not in written or "FINAL" in by_hand

        started_over = max((n for n in self.entries(seq, "retry") if n < resumed), default=0)
        to_rerun = {
            one["process"]
            for one in tries
            if started_over < one["number"] < resumed and one["status"] == "success"
            if processes_of(written)[one["process"]].get("on_resume") and one["process"] != "FINAL"
        }
        to_rerun -= by_hand
        may_go_first = {*to_rerun, *by_hand, "FINAL"}
        retried = min((n for n in self.entries(seq, "retry") if n > resumed), default=math.inf)
        for one in now:
            if one["process"] not in may_go_first and one["number"] < retried:
                before = {
                    n["process"] for n in now if n["number"] < one["number"] and n["ended_at"]
                }
                assert to_rerun <= before, f"{one['process']} did not wait for {to_rerun}"

        is_stopped = any(number > resumed for number in self.entries(seq, "kill", "finally"))
        if "timeout" in written and run["status"] == "running" and not is_stopped:
            timers = "SELECT * FROM attempts WHERE run = ? AND process = '' AND due_at > ?"
            assert self.sim.rows(timers, seq, self.sim.now), "it has outlived its timeout"

    def nothing_runs_twice(self, runs, tries):
        started = Counter(c.attempt.key for c in self.sim.claimed if not c.has_started_before)
        assert set(started.values()) <= {1}
        done, under_way = set(), set()
        for one in tries:
            reruns = one["process"] == "FINAL" or self.process_of(one).get("on_resume")
            if self.is_redefined(runs[one["run"] - 1]):  # it may have had on_resume earlier
                reruns = reruns or any("on_resume" in str(plan) for plan in self.plans)
            passes = self.entries(one["run"], "retry", *["resume"] * bool(reruns))
            pass_number = sum(number < one["number"] for number in passes)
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

    def nothing_that_could_run_stands_still(self, runs, tries):
        sim, in_use = self.sim, self.in_use(runs, tries)
        running = [run for run in runs if run["status"] == "running"]
        children = [run for run in runs if run["parent"] and run["ended_at"] is None]
        busy = {one["run"] for one in tries if one["ended_at"] is None}
        busy |= {run["parent"] for run in children}
        assert [run["seq"] for run in running if run["seq"] not in busy] == []

        lines = {}
        for run in runs:
            if run["status"] == "queued" and run["lane"] and not run["held"]:
                rank = -run["priority"], run["created_at"], run["seq"]
                lines.setdefault(run["lane"], []).append((rank, run, needs_of(run, run["lane"])))
            elif run["status"] == "queued" and run["parent"]:
                assert self.waits_for_room(run, runs, children), f"item {run['seq']} could start"
        for one in (one for one in tries if one["status"] == "held"):
            rank = -one["priority"], one["due_at"], one["run"], one["number"]
            lines.setdefault(one["queue"], []).append((rank, one, needs_of(one, one["queue"])))
        for line, waiters in lines.items():
            if line.startswith("chain:"):
                chain_id = line.removeprefix("chain:")
                of_chain = sum(r["chain"] == chain_id and r["parent"] is None for r in running)
                assert of_chain >= self.limits.get(chain_id, 1), f"{line} is stalled"
            else:
                heaviest = max(needs[line] for _, _, needs in waiters)
                is_kept_free = any(
                    rank[0] < min(waiters, key=lambda waiter: waiter[0])[0][0] and line in needs
                    for other in lines.keys() - {line}
                    for rank, _, needs in lines[other]
                )
                is_full = in_use[line] > max(0, size_of(line) - heaviest)
                assert is_full or is_kept_free, f"{line} is stalled"

        made_at = {(s["run"], s["number"]): s["at"] for s in sim.rows("SELECT * FROM steps")}
        for one in tries:
            key = one["run"], one["number"]
            if one["status"] != "queued" or (self.busy_slots == SLOTS and one["pool"] != "idle"):
                continue
            if one["started_at"] is None:
                has_delay = one["due_at"] > made_at[key]
                assert has_delay and one["due_at"] > sim.now, f"attempt {key} could run"  # noqa: PT018
            elif self.delegates(one) and not one["completion"]:
                waited_for = {(run["parent"], run["parent_process"]) for run in children}
                assert (one["run"], one["process"]) in waited_for, f"{key} waits for no child"
            else:
                is_wanted = one["completion"] or one["stop_requested"]
                assert not is_wanted, f"parked attempt {key} has been woken"
                assert self.parked_until[key] > sim.now, f"parked attempt {key} is due"

    def waits_for_room(self, run, runs, children):
        parent = runs[run["parent"] - 1]
        siblings = [
            other
            for other in children
            if all(other[key] == run[key] for key in ("parent", "brood", "chain"))
            if other["status"] == "running" or other["lane"]
        ]
        if self.is_redefined(parent):
            return siblings or "on_resume" in str(self.written(parent)[0])
        limit = self.items_at_once(parent, run["parent_process"], run["chain"], run["link"])
        processes = self.written(parent)[0]["processes"]
        may_rerun = self.entries(parent["seq"], "resume") and any(
            "on_resume" in p for p in processes
        )
        return len(siblings) >= limit or may_rerun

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
                statuses = (
                    "failed" if error else "success",
                    *["timeout"] * bool(self.redefined or self.delegates(one)),
                )
                assert one["status"] in statuses, "a result was dropped"
        assert all(
            run["reason"] for run in runs if run["status"] in ("skipped", "killed", "failed")
        )
        for run_id in self.backfilled:
            assert "replaced" not in (by_id[run_id]["reason"] or ""), "a backfill was replaced"

    def all_its_work_succeeded(self, run, runs, tries):
        """By the plan that its topmost run was accepted with, whatever the plan is now."""
        written, plan = self.written(run)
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
        for process in processes_of(written).values():
            attempt = last.get(process["id"])
            may_fail = (
                process.get("chain_action_on_fail") == "continue" and process["id"] != "FINAL"
            )
            if process["id"] in (by_hand := self.done_by_hand(run["seq"])):
                assert attempt or f"{process['id']} was marked done" in run["reason"]
            elif attempt is None and by_hand:
                continue
            elif attempt is None:
                first = written["processes"][0]
                is_ignored = isinstance(process["depends_process"], dict) or (
                    first.get("chain_action_on_fail") == "continue"
                )
                assert process["depends_process"] and is_ignored, f"{process['id']} never ran"  # noqa: PT018
            elif attempt["status"] != "success":
                assert may_fail, f"{process['id']} is {attempt['status']}"
                assert f"process {process['id']} failed" in run["reason"]
            else:
                self.all_its_children_succeeded(run, process, attempt, plan, runs)

    def all_its_children_succeeded(self, run, process, attempt, plan, runs):
        cause = {"chain_id": run["chain"], "process_id": process["id"]}
        children = [
            child
            for child in runs
            if (child["parent"], child["parent_process"]) == (run["seq"], process["id"])
        ]
        own = [child for child in children if child["link"] in ("call", "item")]
        if process.keys() & {"call", "for_each"} and process.get("for_each") != []:
            latest = [child for child in own if child["brood"] == max(c["brood"] for c in own)]
            assert [child["status"] for child in latest] == ["success"] * len(
                process.get("for_each", "1")
            )
        children = [one for one in children if one not in own and one["brood"] > attempt["number"]]
        items = len(items_of(run["chain"]))
        expected = {
            one["id"]: items if "iterable" in one else 1
            for one in plan
            if one.get("depends_chains") == cause
        }
        all_succeeded = {child["status"] for child in children} <= {"success"}
        if all_succeeded and not run["reason"]:
            assert Counter(child["chain"] for child in children) == expected, json.dumps(cause)
        elif not all_succeeded:
            is_fatal = process.get("chain_action_on_fail") != "continue"
            assert not (process.get("fail_on_child_fail") and is_fatal)
            was_mended = {child["seq"] for child in children} & self.resumed_by_hand
            assert was_mended or "child runs failed" in run["reason"]


TestEngine = pytest.mark.timeout(3600)(EngineMachine.TestCase)  # shrinking a failure takes long
TestEngine.settings = settings(
    max_examples=int(os.environ.get("ENGINE_EXAMPLES", "250")), stateful_step_count=30
)
