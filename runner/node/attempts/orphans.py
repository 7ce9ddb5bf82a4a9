"""Ending orphans: what a dead node's attempts left running on this machine."""

import contextlib
import os
import signal
import time
from collections.abc import Collection

from runner.engine.effects import Claim
from runner.sdk.helpers.process import KILL_AFTER, MARKER_VARIABLE, signal_group


def start_time(pid: int) -> float | None:
    """When a process started. With its pid this names it for good, as pids get reused."""
    import psutil

    try:
        return float(psutil.Process(pid).create_time())
    except psutil.Error:
        return None


def end_orphans(claims: Collection[Claim]) -> None:
    """End every process group that provably belongs to one of these attempts. It blocks."""
    groups: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGKILL):
        groups = _living_groups(claims, groups)
        for group in groups:
            signal_group(group, number)
            signal_group(group, signal.SIGCONT)
        deadline = time.monotonic() + KILL_AFTER
        while groups and time.monotonic() < deadline:
            time.sleep(0.02)
            groups = _living_groups((), groups)


def _living_groups(claims: Collection[Claim], known: set[int]) -> set[int]:
    import psutil

    markers = {claim.marker for claim in claims}
    leaders = {claim.attempt.pid: claim.attempt.pid_started_at or 0 for claim in claims}
    groups = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process, group = psutil.Process(pid), os.getpgid(pid)
            is_theirs = (
                group in known
                or (pid in leaders and abs(process.create_time() - leaders[pid]) < 0.005)
                or (markers and process.environ().get(MARKER_VARIABLE) in markers)
            )
            if is_theirs and process.status() != psutil.STATUS_ZOMBIE:
                groups.add(group)
    return groups - {os.getpgrp()}  # a process may have restarted runner itself
