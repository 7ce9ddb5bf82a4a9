"""Ending orphans: what a dead node's attempts left running on this machine, outside any keeper."""

import signal
import time
from collections.abc import Collection

from runner.engine.effects import Claim
from runner.keeper.process_tree import KILL_AFTER, ProcessTree, survey


def end_orphans(claims: Collection[Claim]) -> None:
    """End every process that provably belongs to one of these attempts. It blocks."""
    trees = [
        ProcessTree.of_earlier(claim.marker, claim.attempt.pid, claim.attempt.pid_started_at or 0)
        for claim in claims
    ]
    survey(trees)
    for number in (signal.SIGTERM, signal.SIGKILL):
        for tree in trees:
            tree.signal(number)
        deadline = time.monotonic() + KILL_AFTER
        while any(tree.groups for tree in trees) and time.monotonic() < deadline:
            time.sleep(0.02)
            survey(trees)
