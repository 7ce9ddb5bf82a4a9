"""What the parts of a keeper share: the things that it waits for, and its count of descriptors."""

import math
import os
import resource
import selectors
from collections.abc import Callable

from runner.keeper.memory import OwnSize

_SPARE_DESCRIPTORS = 24


class Loop:
    """What the keeper waits for: descriptors and children, each with its callback, and one time."""

    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()
        self.children: dict[int, Callable[[int, float, int], None]] = {}
        """Each is called with the wait status, the CPU seconds and `ru_maxrss`."""
        self.running: set[int] = set()
        """The first process of each job, while it lives."""
        self.empty_input = os.open(os.devnull, os.O_RDONLY)
        self.wake_at = math.inf
        self.pipe_count = 0
        self.max_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS
        self.own_size = OwnSize()

    @property
    def has_room_for_spares(self) -> bool:
        return self.pipe_count < self.max_descriptors // 2

    def wake_by(self, when: float) -> None:
        if when < self.wake_at:
            self.wake_at = when

    def close(self, pipe: int, *, is_watched: bool = True) -> None:
        if is_watched:
            self.selector.unregister(pipe)
        os.close(pipe)
        self.pipe_count -= 1

    def reap(self) -> None:
        while self.children:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                break
            self.children.pop(pid)(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
