"""Holding back attempts that need a connection while the node is short of file descriptors."""

import contextlib
import math
import os
import resource
import time
from collections.abc import Iterator

_SPARE = 24
"""For the store, the keeper and reloading."""
_FOR_EACH = 2
_COUNT_EVERY = 0.05


class Descriptors:
    """Says whether there are descriptors for one more attempt."""

    def __init__(self) -> None:
        self._users = 0
        self._free = 0.0
        self._counted_at = -math.inf

    @property
    def are_short(self) -> bool:
        if time.monotonic() - self._counted_at > _COUNT_EVERY:
            self._free, self._counted_at = _count_free(), time.monotonic()
        # Each user is counted again, as it may not have opened its connection yet.
        return self._free - _FOR_EACH * self._users < _SPARE

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1


def _count_free() -> float:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        return limit - len(os.listdir("/dev/fd"))
    except FileNotFoundError:
        return math.inf
    except OSError:
        return 0
