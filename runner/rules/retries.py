"""Whether and when to try again."""

import math

from runner.plan.model import Process, RetryPolicy

MAX_BACKOFF = 86400.0
MAX_RERUNS = 5
"""A process that takes its machine down with it must not do so for ever."""


def delay_before(retries: RetryPolicy, number: int) -> float:
    """The wait before retry `number`, counted from 1."""
    growth = math.exp(min((number - 1) * math.log(retries.backoff), 100))
    return min(retries.delay * growth, max(retries.delay, MAX_BACKOFF))


def next_try(process: Process, status: str, retry: int, losses: int) -> tuple[int, float] | None:
    """After an attempt that did not succeed: the next one's retry number and delay, or None."""
    if status == "killed":
        return None
    if status == "lost" and process.rerun_if_lost and losses < MAX_RERUNS:
        return retry, 0
    if retry < process.retries.count:
        return retry + 1, delay_before(process.retries, retry + 1)
    return None
