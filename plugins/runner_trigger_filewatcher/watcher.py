"""One watch: from looks to firings."""

import asyncio
import json
import time
from collections.abc import Callable

from runner.sdk import TriggerContext
from runner_trigger_filewatcher.candidates import Candidate, Candidates
from runner_trigger_filewatcher.looking import Finding, NotYet, NowAFolder
from runner_trigger_filewatcher.lookout import Lookout
from runner_trigger_filewatcher.memory import Memory
from runner_trigger_filewatcher.settings import DEFAULT_POLL, Settings
from runner_trigger_filewatcher.threads import in_thread

_MAX_BATCH = 256
_OFFER_AGAIN_AFTER = 1.0


class Watcher:
    def __init__(self, context: TriggerContext, settings: Settings) -> None:
        self._context = context
        self._memory = Memory(context, settings)
        self._candidates = Candidates()
        self._lookout = Lookout(context, settings, self._memory, self._candidates)
        self._batch_size = _MAX_BATCH

    async def run(self, since: int, on_watching: Callable[[], None]) -> None:
        try:
            await self._memory.open(since)
            while True:
                await self._lookout.gather()
                on_watching()
                if due := self._candidates.take_due(time.monotonic(), self._batch_size):
                    await self._commit(await self._look_at(due))
                else:
                    await self._lookout.rest(self._candidates.next_turn())
        finally:
            self._lookout.close()

    async def _look_at(self, due: list[Candidate]) -> list[tuple[Candidate, Finding]]:
        findings = []
        verdicts = await in_thread(self._lookout.looker.look_at_all, due)
        for candidate, verdict in zip(due, verdicts, strict=True):
            if isinstance(verdict, Finding):
                findings.append((candidate, verdict))
            elif not isinstance(verdict, NotYet):  # a scan finds it again, and reports any trouble
                self._candidates.drop(candidate.path)
                self._lookout.scan_within(0 if isinstance(verdict, NowAFolder) else DEFAULT_POLL)
            elif verdict.look_again_at is not None:
                self._candidates.look_at(candidate.path, verdict.look_again_at)
        return findings

    async def _commit(self, findings: list[tuple[Candidate, Finding]]) -> None:
        unasked = [finding for _, finding in findings if finding.condition is None]
        await self._memory.save({path: new for one in unasked for path, new in one.changes.items()})
        # Offered together, they share a commit and keep their order.
        taken = await asyncio.gather(*(self._offer(*pair) for pair in findings))
        for (candidate, finding), is_taken in zip(findings, taken, strict=True):
            if is_taken:
                self._candidates.drop(candidate.path)
            if finding.has_successor or not is_taken:
                self._candidates.look_at(candidate.path, 0)
        if all(taken):
            self._batch_size = min(2 * self._batch_size, _MAX_BATCH)
        else:
            self._batch_size = 1
            await asyncio.sleep(_OFFER_AGAIN_AFTER)

    async def _offer(self, candidate: Candidate, finding: Finding) -> bool:
        if finding.condition is None:
            return True
        path, memory = candidate.path, self._memory
        # The key settles a commit whose answer was lost, and a mount that came back after a gap.
        event = finding.condition, path, finding.stamp, candidate.occasion
        outcome = await self._context.fire(
            {
                "file_name": f"./{path}" if path.startswith("-") else path,  # never an option
                "file_event": finding.condition,
            },
            key=json.dumps([memory.scope, memory.origin.since, *event]),
            state=memory.as_state(finding.changes),
        )
        if outcome.status != "refused":
            memory.note_committed(finding.changes)
        return outcome.status != "refused"
