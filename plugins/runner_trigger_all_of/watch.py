"""The loop of one `all_of` trigger: look, store what is new, and fire what is complete."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial

from runner.sdk import Json, TriggerContext
from runner.sdk.chains import Progress
from runner.sdk.helpers.files import Settling
from runner.sdk.helpers.seen import digest
from runner.sdk.helpers.sources import Offer, fire_all, keep_trying
from runner_trigger_all_of.join import FIRED, Join, Settings

_ORIGIN = "origin"
_DAY = 86400
_COMMIT_SECONDS = 600
"""A success may be committed after one that ended later, by up to this long."""
_MAX_DUTY_CYCLE = 0.05


class Watch:
    """It keeps nothing that the store does not have, so another daemon can take over."""

    def __init__(self, context: TriggerContext, settings: Settings, takes_old: bool) -> None:
        self._context = context
        self._settings = settings
        self._takes_old = takes_old
        self._settling = Settling(settings.settle)
        self._read: dict[str, tuple[int, float]] = {}
        """For each chain, its count of successes and the last end that the state has taken in."""
        self._looked_at: Progress | None = None

    async def run(self, interval: float, has_begun: asyncio.Event) -> None:
        async def step() -> None:
            since = await self._since()
            has_begun.set()
            seconds = await self.look(since)
            self._context.report(None)
            # All joins wake at the same moments, so that they share a query.
            now, rest = asyncio.get_running_loop().time(), seconds / _MAX_DUTY_CYCLE
            await asyncio.sleep(rest + interval - (now + rest) % interval)

        await keep_trying(self._context, step, interval)

    async def look(self, since: float) -> float:
        """Returns how many seconds of work it took."""
        progress = await self._context.chains.progress(self._settings.chains)
        if progress == self._looked_at and not self._settings.patterns:
            return 0
        examine = partial(self._examine, dict(self._context.state), progress, since)
        read, changes, offers, seconds = await asyncio.to_thread(examine)
        if changes:
            await self._context.save(changes)
        await fire_all(self._context, offers)
        self._read, self._looked_at = read, progress
        return seconds

    async def _since(self) -> float:
        """Return the time before which a date must have been complete to count as history."""
        settings, now = self._settings, time.time()
        inputs = digest(settings.chains, [pattern.glob for pattern in settings.patterns])
        per, earlier_inputs, since = self._context.state.get(_ORIGIN, (None, None, now))
        if (per, earlier_inputs) != (settings.per, inputs):
            # With one input less, old dates may be complete all at once. Only today's are wanted.
            since = max(since, now - _DAY) if per == settings.per else now
            await self._context.save({_ORIGIN: [settings.per, inputs, since]})
        return 0 if self._takes_old else float(since)

    def _examine(
        self, state: Mapping[str, Json], progress: Progress, since: float
    ) -> tuple[dict[str, tuple[int, float]], dict[str, Json], list[Offer], float]:
        began, chains, read = time.thread_time(), self._context.chains, dict(self._read)
        self._settling.begin_look()
        join = Join(self._settings, chains, state, self._settling)
        for chain in self._settings.chains:
            known, last_end = read.get(chain, (None, 0))
            if (count := progress.successes[chain]) != known:
                successes = chains.successes(chain, last_end - _COMMIT_SECONDS)
                join.add(chain, successes)
                last_end = max((one.ended_at for one in successes), default=last_end)
                read[chain] = count, min(last_end, time.time())  # the clock may have gone back
        offers = []
        for date in join.open_dates():
            record = join.record(date.name)
            if (record.is_old and since) or (verdict := join.judge(date)).lacks:
                continue
            if verdict.latest < since:
                join.changed[date.name] = replace(record, is_old=True)
            else:
                at = date.bounds(self._settings.zone)[0]
                offers.append(
                    Offer({"files": verdict.files}, date.name, {date.name: FIRED}, None, at)
                )
        changes = {name: asdict(record) for name, record in join.changed.items()}
        return read, changes, offers, time.thread_time() - began
