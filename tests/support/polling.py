"""Polling a real source one look at a time, with no daemon."""

import asyncio

from runner.sdk.polling import Poller
from runner.sdk.testing import TriggerBench


class Polled(TriggerBench):
    def __init__(self, plugin, parameters, state=None):
        super().__init__(plugin, parameters, state=state)
        self._poller = Poller(self.trigger, asyncio.Event())

    def poll(self):
        """The values of what fires."""
        before = len(self.firings)
        self._poller._fetching = asyncio.Semaphore(self.trigger.fetches_at_once)  # for a new loop
        asyncio.run(self._poller.poll())
        return [firing.values for firing in self.firings[before:]]
