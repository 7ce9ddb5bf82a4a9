"""Running claimed attempts on this node, and recording what becomes of each."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, KeysView, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from runner.engine import attempts, questions
from runner.engine.attempts import AttemptResult, executor_of
from runner.engine.effects import Claim
from runner.engine.node_state import NodeState
from runner.engine.unit_of_work import UnitOfWork
from runner.keeper.link import Link
from runner.node.attempts.attempt import TO_RECOVER, RunningAttempt
from runner.node.attempts.descriptors import Descriptors
from runner.node.attempts.keepers import Keepers
from runner.node.attempts.orphans import end_orphans
from runner.node.attempts.result import build_result
from runner.node.tasks import Supervisor, Task, is_cancelling
from runner.node.transactor import Transactor
from runner.plan.model import Chain
from runner.sdk.executor import Executor, Parked, Result, StopReason, overrides
from runner.sdk.helpers.sources import describe
from runner.store.queries.attempts import AttemptKey, Status
from runner.threads import in_thread
from runner.timing.durations import brief

log = logging.getLogger("runner.engine")

T = TypeVar("T")

_HOOK_TIMEOUT = 10.0
"""For `Executor.recover` and `Executor.on_stop`."""
_SHORTAGE_SECONDS = 0.05
_MAX_EXPECTED = 256
_LOST_IN_CRASH = "lost: the runner that started it died, so its outcome is unknown"
_LOST_WITH_KEEPER = "lost: the keeper that held it died, so its outcome is unknown"
_LOST_IN_SHUTDOWN = "lost: runner was shut down while it was running"


class AttemptRunner:
    """Gives each claimed attempt a task, and keeps one instance of each executor."""

    def __init__(
        self, transactor: Transactor, node: NodeState, keepers: Keepers, tasks: Supervisor
    ) -> None:
        self.has_left_work = False
        """Whether the next node has to take over an attempt that this one had."""
        self._transactor = transactor
        self._node = node
        self._keepers = keepers
        self._supervisor = tasks
        self._descriptors = Descriptors()
        self._executors: dict[type[Executor], Executor] = {}
        self._running: dict[AttemptKey, tuple[RunningAttempt, Task]] = {}

    def __len__(self) -> int:
        return len(self._running)

    def keys(self) -> KeysView[AttemptKey]:
        return self._running.keys()

    def needing_node(self) -> dict[Task, str]:
        """The attempts that would be cut short if this process ended: each task, and its name."""
        return {
            task: f"{attempt.chain_id}/{attempt.process_id}"
            for attempt, task in self._running.values()
            if not attempt.is_in_keeper
            and not ((plugin := self._plugin(attempt.claim)) and plugin.resumable)
        }

    def can_adopt(self, claim: Claim, executor_type: str | None) -> bool:
        """Whether an attempt's executor keeps its work in a keeper. None is the config's type."""
        plugin = self._plugin(claim) if executor_type is None else self._of_type(executor_type)
        return bool(plugin and overrides(plugin, "conclude"))

    def expect(self, chains: Iterable[Chain]) -> None:
        """Have the keeper get ready for the first commands of runs that are about to start."""
        project = self._transactor.project
        first = (
            executor_of(project, process)
            for chain in islice(chains, _MAX_EXPECTED)
            for process in islice(chain.processes.values(), _MAX_EXPECTED)
            if process.condition is None and self._serves_group(process.worker_group)
        )
        if count := sum(bool(one and one.pool == "process") for one in first):
            self._keepers.own.expect(count, self._keepers.environment(project))

    def start(self, claim: Claim, adopted: tuple[Link, int] | None = None) -> Task:
        """Run an attempt. `adopted` is the keeper and the job, if its command has been started."""
        attempt = self._attempt(claim)
        if adopted:
            attempt.adopt(*adopted)
        if claim.attempt.stop_requested:
            attempt.stop("kill")
        elif self._node.row.state == "draining":
            self._stop_for_shutdown(attempt)
        task = self._supervisor.start("an attempt", self._run(attempt))
        self._running[claim.attempt.key] = attempt, task
        return task

    def stop(self, key: AttemptKey, reason: StopReason) -> None:
        if key in self._running:
            self._running[key][0].stop(reason)

    async def wait_for(self, key: AttemptKey) -> None:
        """Return once an attempt has ended or parked, and that is committed."""
        if key in self._running:
            await asyncio.wait([self._running[key][1]])

    def shut_down(self) -> None:
        """Put back what can go on elsewhere. If the node is abandoning, stop the rest too."""
        for attempt, _ in self._running.values():
            self._stop_for_shutdown(attempt)

    async def close(self) -> None:
        """Wait for every attempt, then close the executors."""
        while self._running:
            await asyncio.wait([task for _, task in self._running.values()])
        for executor in self._executors.values():
            with contextlib.suppress(Exception):
                await executor.close()

    async def recover(self, claim: Claim) -> bool:
        """Have the executor say what became of a dead node's attempt. False if it does not."""
        plugin, attempt = self._plugin(claim), self._attempt(claim)
        if claim.attempt.completion:  # its result has come from outside
            await self._put_back(attempt)
        elif not (overrides(plugin, "recover") if plugin else claim.attempt.state):
            return False
        elif plugin and self._serves_group(claim.attempt.worker_group):
            return await self._ask_what_became_of(attempt)
        else:  # a node that could run it is to ask
            await self._park(attempt, Parked(0, {TO_RECOVER: True}), leaves_node=True)
        return True

    async def give_up(self, claims: Sequence[Claim]) -> None:
        """End what a dead node's attempts left running, and record them as lost."""

        async def settle(attempt: RunningAttempt) -> None:
            plugin, is_killed = self._plugin(attempt.claim), attempt.claim.attempt.stop_requested
            if plugin and (plugin.resumable or (is_killed and overrides(plugin, "on_stop"))):
                attempt.is_to_recover = False
                await self._put_back(attempt)
            else:
                await self._record(attempt, "lost", Result(_LOST_IN_CRASH))

        await in_thread(end_orphans, claims)
        await asyncio.gather(*(settle(self._attempt(one)) for one in claims))

    async def _ask_what_became_of(self, attempt: RunningAttempt) -> bool:
        returned = await self._call_hook(attempt, "recover", lambda one: one.recover(attempt))
        if not isinstance(returned, Result | Parked):
            await self._store_output(attempt)
            return False
        try:
            await self._settle(attempt, returned, leaves_node=True)
        except Exception as error:
            await self._fail_on_fault(attempt, error)
        return True

    def _serves_group(self, group: str) -> bool:
        return not self._transactor.store.postgres or group in json.loads(self._node.row.groups)

    def _of_type(self, executor_type: str) -> type[Executor] | None:
        return self._transactor.project.registry.find("executor", executor_type)

    def _attempt(self, claim: Claim) -> RunningAttempt:
        return RunningAttempt(self._transactor, self._keepers, claim)

    def _plugin(self, claim: Claim) -> type[Executor] | None:
        return executor_of(self._transactor.project, claim.process)

    def _prepare(self, attempt: RunningAttempt) -> Executor:
        """Evaluate an attempt's parameters, and return its executor."""
        if (plugin := self._plugin(attempt.claim)) is None:
            name = attempt.claim.process.executor
            raise ValueError(f"the executor {name} is not in the config, or not installed")
        attempt.prepare(plugin)
        return self._instance(plugin)

    def _instance(self, plugin: type[Executor]) -> Executor:
        return self._executors.get(plugin) or self._executors.setdefault(plugin, plugin())

    def _stop_for_shutdown(self, attempt: RunningAttempt) -> None:
        plugin = self._plugin(attempt.claim)
        node = self._node
        # A one-shot waits for its own runs only.
        if node.is_leaving or (attempt.adopted_type and node.row.role == "one-shot"):
            attempt.leave()
        if node.is_abandoning or (plugin and plugin.resumable):
            attempt.stop("shutdown")

    async def _run(self, attempt: RunningAttempt) -> None:
        claim, key, is_settled = attempt.claim, attempt.claim.attempt.key, False
        try:
            if not attempt.is_to_recover or attempt.stop_reason or claim.attempt.completion:
                await self._settle(attempt, await self._execute(attempt))
            elif not await self._ask_what_became_of(attempt):
                await self.give_up([claim])
            is_settled = True
        except Exception as error:
            await self._fail_on_fault(attempt, error)
            is_settled = not self._node.is_abandoning
        finally:
            attempt.release(is_settled=is_settled)
            self.has_left_work |= attempt.is_left or not is_settled
            # One that parked may be running again by now, under the same key.
            if self._running.get(key, (None,))[0] is attempt:
                del self._running[key]

    async def _fail_on_fault(self, attempt: RunningAttempt, error: Exception) -> None:
        """Fail an attempt whose result raised. No fault may leave it running for ever."""
        if self._node.is_abandoning:
            return
        log.error("could not record the result of %s", attempt.process_id, exc_info=error)
        mask, now = attempt.secrets.mask, self._transactor.store.now()
        failed = attempt.claim.attempt.ended("failed", now)
        failed.error = mask(f"its result could not be recorded: {error!r}")
        result = AttemptResult(failed, await attempt.output.close())
        await self._persist(attempt, partial(attempts.record_result, result=result))

    async def _execute(self, attempt: RunningAttempt) -> Result | Parked | None:
        """What the attempt comes to, or None if it was stopped."""
        claim = attempt.claim
        if attempt.adopted_type and (plugin := self._of_type(attempt.adopted_type)):
            with contextlib.suppress(Exception):
                attempt.prepare(plugin)  # only to learn its secrets
            return await attempt.run(self._instance(plugin))
        if claim.refusal:
            return Result(claim.refusal, is_own_fault=True)
        if claim.attempt.completion and not claim.attempt.stop_requested:
            return Result(**json.loads(claim.attempt.completion))
        try:
            executor = self._prepare(attempt)
        except (Exception, SystemExit) as error:
            return Result(describe(error), is_own_fault=True)
        if executor.pool == "network":
            while self._descriptors.are_short and not attempt.stop_reason:
                log.warning("attempts wait for file descriptors", extra={"once": True})
                await asyncio.sleep(_SHORTAGE_SECONDS)
            with self._descriptors.in_use():
                returned = await attempt.run(executor)
        else:
            returned = await attempt.run(executor)
        if attempt.stop_reason is None and not isinstance(returned, Result | Parked):
            return Result(f"the {executor.type} executor returned neither a Result nor Parked")
        return returned

    async def _settle(
        self,
        attempt: RunningAttempt,
        returned: Result | Parked | None,
        *,
        leaves_node: bool = False,
    ) -> None:
        if isinstance(returned, Result):
            await self._record(attempt, "success" if returned.error is None else "failed", returned)
        elif returned is None:
            await self._settle_stopped(attempt)
        else:
            await self._park(attempt, returned, leaves_node=leaves_node)

    async def _settle_stopped(self, attempt: RunningAttempt) -> None:
        plugin, process = self._plugin(attempt.claim), attempt.claim.process
        if attempt.stop_reason == "shutdown":
            if attempt.is_left:
                await attempt.output.close()  # the keeper sends the rest to the next node
            elif plugin and plugin.resumable:
                await self._put_back(attempt)
            elif attempt.cause:
                await self._record(attempt, "lost", Result(_LOST_WITH_KEEPER))
            elif plugin and overrides(plugin, "recover"):
                await self._store_output(attempt)  # it stays running, for the next node to ask
            else:
                await self._record(attempt, "lost", Result(_LOST_IN_SHUTDOWN))
            return
        if plugin and overrides(plugin, "on_stop"):
            await self._call_hook(attempt, "on_stop", lambda one: one.on_stop(attempt))
        if attempt.stop_reason == "kill":
            error: str | None = "ended at its run's deadline" if attempt.cause else "killed"
            await self._record(attempt, "killed", Result(error))
        else:
            limit = attempt.time_limit or 0
            fails = process.timeout_fails or limit != process.timeout
            error = f"timed out after {brief(limit)}" if fails else None
            await self._record(attempt, "timeout", Result(error))

    async def _park(
        self, attempt: RunningAttempt, parked: Parked | None, *, leaves_node: bool
    ) -> None:
        try:
            parking = attempt.parking(parked, leaves_node=leaves_node)
        except (TypeError, ValueError) as error:
            await self._record(attempt, "failed", Result(f"it cannot be parked: {error}"))
        else:
            await self._store_output(attempt)
            park = questions.park_and_ask if parked and parked.question else attempts.park
            await self._persist(attempt, partial(park, claimed=attempt.claim, how=parking))

    async def _put_back(self, attempt: RunningAttempt) -> None:
        """Have any node go on with the attempt at once."""
        await self._park(attempt, None, leaves_node=True)

    async def _record(self, attempt: RunningAttempt, status: Status, returned: Result) -> None:
        project, now = self._transactor.project, attempt.ended_at
        result = await build_result(project, attempt.claim, now, status, returned, attempt.output)
        result.attempt.cpu_time, result.attempt.peak_memory = attempt.cpu_time, attempt.peak_memory
        await self._persist(attempt, partial(attempts.record_result, result=result))

    async def _store_output(self, attempt: RunningAttempt) -> None:
        if chunks := await attempt.output.close():
            await attempt.store_output(chunks)

    async def _persist(self, attempt: RunningAttempt, work: Callable[[UnitOfWork], None]) -> None:
        claim = attempt.claim
        await self._transactor.persist(work, claim.run.row.root_chain, claim.attempt.key)

    async def _call_hook(
        self, attempt: RunningAttempt, name: str, call: Callable[[Executor], Awaitable[T]]
    ) -> T | None:
        """Call one of an executor's optional methods. A failure is logged, and gives None."""
        try:
            async with asyncio.timeout(_HOOK_TIMEOUT):
                return await call(self._prepare(attempt))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling(error):
                raise
            attempt.log.error("the executor's %s failed: %s", name, describe(error))
            return None
