"""When runs will finish, from the store's recent runs and what the plan has yet to do."""

import math
from functools import partial

from runner.node.triggers.followed import FollowedChains
from runner.plan.deadlines import INSTANT, Agenda, Due, deadline_after
from runner.plan.model import Chain, Project
from runner.rules import estimates
from runner.rules.alerts import stands_in_for
from runner.rules.estimates import MIN_HISTORY, REPLAYS, Estimate, Timeline, certain
from runner.store.queries import lateness
from runner.store.queries.lateness import RecentRun
from runner.store.queries.runs import RunRow
from runner.store.store import Store
from runner.timing.instants import iso
from runner.timing.wall import DAY


class Estimator:
    """One look at the store. Its methods block, and give None if there is too little history."""

    def __init__(self, project: Project, store: Store, now: float) -> None:
        self._project, self._store, self._now = project, store, now
        self._chains = FollowedChains(lambda: project, store)
        self.agenda = Agenda(project, self._chains)
        self._recent: dict[str, list[RecentRun]] = {}
        self._known: dict[tuple[str, Due], Estimate | None] = {}

    def deadline(self, chain_id: str, at: float) -> float | None:
        """Return the `finish_by` of a chain's run for a business instant, if it has one."""
        chain = self._project.chains[chain_id]
        if chain.alerts is None or chain.alerts.finish_by is None:
            return None
        return deadline_after(chain, self.agenda.due_at(chain, at).ready)

    def finish(self, chain_id: str, at: float) -> Estimate | None:
        """Estimate a chain's run for a business instant, whether or not it has started."""
        chain = self._project.chains[chain_id]
        return self.finish_of_due(chain, self.agenda.due_at(chain, at))

    def finish_of_due(self, chain: Chain, due: Due) -> Estimate | None:
        if (chain.id, due) not in self._known:
            run = self.run_for(chain, due)
            found = self.finish_of_run(run, chain) if run else self._not_started(chain, due)
            self._known[chain.id, due] = found
        return self._known[chain.id, due]

    def finish_of_run(self, run: RecentRun | RunRow, chain: Chain | None = None) -> Estimate | None:
        chain = chain or self._project.chains.get(getattr(run, "chain", ""))
        if chain and run.status == "success":
            return certain(run.ended_at or 0, f"{chain.id} has succeeded")
        if chain is None or not (history := self._history(chain)):
            return None
        if run.ended_at is not None:
            ended = "failed" if run.status == "failed" else f"was {run.status}"
            return certain(math.inf, f"run {run.id} of {chain.id} {ended}")
        if run.status == "queued" or run.started_at is None:
            return self._starting(chain, certain(self._now, f"{chain.id} is still queued"))
        seqs = [run.seq, *(one.seq for one in history)]
        ends = self._store.read_now(partial(lateness.process_ends, seqs=seqs))
        past = [Timeline(one.started_at or 0, ends[one.seq], one.ended_at) for one in history]
        return estimates.of_running(chain, Timeline(run.started_at, ends[run.seq]), past, self._now)

    def run_for(self, chain: Chain, due: Due) -> RecentRun | None:
        """Return the run that is doing what is due: one that has succeeded, or else the latest."""
        is_timed = self._chains.last_due(chain.id, due.at, due.at + INSTANT) == due.at

        def is_for(run: RecentRun) -> bool:
            if not is_timed:  # any run of that day will do
                return due.at <= run.scheduled_at < due.at + DAY
            if run.trigger in ("manual", "forced") and run.scheduled_at < due.ready + DAY:
                return stands_in_for(due, run.scheduled_at, run.created_at)
            return abs(run.scheduled_at - due.at) < INSTANT

        found = list(filter(is_for, self._runs(chain)))
        return next((run for run in found if run.status == "success"), found[0] if found else None)

    def _not_started(self, chain: Chain, due: Due) -> Estimate | None:
        if not self._history(chain):
            return None
        waits = [certain(max(self._now, due.at), self._why_not_started(chain, due))]
        for other, at in self.agenda.upstream(chain, due.at):
            found = self.finish_of_due(other, self.agenda.due_at(other, at))
            waits += [found] if found else []  # an unknown one can only make it later
        return self._starting(chain, estimates.latest(waits))

    def _why_not_started(self, chain: Chain, due: Due) -> str:
        if due.at > self._now:
            return f"{chain.id} is not due until {iso(due.at, chain.zone)}"
        lacks = self._chains.waits_for(chain.id, due.at)
        return f"{chain.id} waits for {lacks[0].what}" if lacks else f"{chain.id} has not started"

    def _starting(self, chain: Chain, start: Estimate) -> Estimate:
        durations = [(one.ended_at or 0) - (one.started_at or 0) for one in self._history(chain)]
        return estimates.after(start, chain.id, durations)

    def _history(self, chain: Chain) -> list[RecentRun]:
        """Return its latest successes, or none if they are too few to go by."""
        unbroken = (run for run in self._runs(chain) if not run.was_resumed)
        successes = [run for run in unbroken if run.status == "success"][:REPLAYS]
        return successes if len(successes) >= MIN_HISTORY else []

    def _runs(self, chain: Chain) -> list[RecentRun]:
        if chain.id not in self._recent:
            read = partial(lateness.recent_runs, chain=chain.id)
            self._recent[chain.id] = self._store.read_now(read)
        return self._recent[chain.id]
