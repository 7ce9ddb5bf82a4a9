"""All the processes that an attempt has started, wherever they have moved."""

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

MARKER_VARIABLE = "RUNNER_ATTEMPT"
"""Set in every command, so that its processes can be told from others."""
KILL_AFTER = 5.0
"""Seconds from SIGTERM to SIGKILL."""
_START_TOLERANCE = 2.0


class ProcessTree:
    """The processes that have an attempt's marker, or the group or the parent of one that has."""

    def __init__(self, marker: str, leader: int | None = None) -> None:
        self.markers = [marker]
        self.groups = {leader} if leader else set()
        self.members: list[psutil.Process] = []
        """As `survey` last found them."""

    @classmethod
    def of_earlier(cls, marker: str, pid: int | None, started_at: float) -> "ProcessTree":
        """The tree of a leader that is not our child, so that its pid may have been reused."""
        is_same = pid and abs((start_time(pid) or 0) - started_at) < _START_TOLERANCE
        return cls(marker, pid if is_same else None)

    def signal(self, number: int) -> None:
        for group in self.groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
                os.killpg(group, signal.SIGCONT)  # a stopped process would not act on it

    def cpu_time(self) -> float:
        """Of the members, and of the children that they have waited for."""
        import psutil

        total = 0.0
        for member in self.members:
            with contextlib.suppress(psutil.Error):
                total += sum(member.cpu_times()[:4])
        return total

    def memory(self, *, splits_shared: bool) -> int:
        """The members' resident bytes. Counting shared pages only once is slower."""
        import psutil

        total = 0
        for member in self.members:
            with contextlib.suppress(psutil.Error):
                size = member.memory_info().rss
                if splits_shared:
                    with contextlib.suppress(psutil.AccessDenied, AttributeError):  # not on macOS
                        size = member.memory_full_info().pss
                total += size
        return total


def start_time(pid: int) -> float | None:
    """When a living process started. With its pid this names it for good."""
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else float(process.create_time())
    except psutil.Error:
        return None


def survey(trees: Collection[ProcessTree], spared: Collection[int] = ()) -> None:
    """Find the living members and groups of each tree. The `spared` groups are of no tree."""
    import psutil

    by_marker: dict[str | None, list[int]] = defaultdict(list)
    by_group: dict[int, list[int]] = defaultdict(list)
    by_parent: dict[int, list[int]] = defaultdict(list)
    found = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process, group = psutil.Process(pid), os.getpgid(pid)
            with process.oneshot():
                if group and process.status() != psutil.STATUS_ZOMBIE:
                    by_parent[process.ppid()].append(pid)
                    by_group[group].append(pid)
                    by_marker[_marker_of(process)].append(pid)
                    found[pid] = process, group
    for tree in trees:
        others = {*spared, os.getpgrp()} - tree.groups  # a command may have started runner itself
        waiting = [pid for marker in tree.markers for pid in by_marker[marker]]
        waiting += [pid for group in tree.groups for pid in by_group[group]]
        members, groups = {}, set()
        while waiting:
            if (pid := waiting.pop()) in found and pid not in members:
                process, group = found[pid]
                if group not in others:
                    members[pid] = process
                    waiting += by_parent[pid] + (by_group[group] if group not in groups else [])
                    groups.add(group)
        tree.members, tree.groups = list(members.values()), groups


@lru_cache(maxsize=4096)
def _marker_of(process: "psutil.Process") -> str | None:
    import psutil

    try:
        return process.environ().get(MARKER_VARIABLE)
    except (psutil.Error, OSError):
        return None
