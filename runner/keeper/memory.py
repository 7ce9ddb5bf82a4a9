"""A command's peak memory. Linux starts its count at the peak of the process that spawned it."""

import contextlib
import os
import resource
import sys

_UNIT = 1 if sys.platform == "darwin" else 1024
_USUAL_SIZE = 20 * 2**20
"""Up to here, the keeper's own size is a fair upper bound for a command that stayed below it."""
_SLACK = 2**21


class OwnSize:
    """The keeper's resident memory, as the count of its next child starts with it."""

    def __init__(self) -> None:
        self._files: tuple[int, int] | None = None
        with contextlib.suppress(OSError):
            sizes = os.open("/proc/self/statm", os.O_RDONLY)
            self._files = sizes, os.open("/proc/self/clear_refs", os.O_WRONLY)

    def before_spawn(self) -> int:
        """Have the kernel forget the keeper's earlier peaks, and return its size now."""
        if self._files:
            with contextlib.suppress(OSError):
                os.write(self._files[1], b"5")
                return int(os.pread(self._files[0], 100, 0).split()[1]) * resource.getpagesize()
        return 0


def peak_of(max_rss: int, own_size: int) -> int:
    """A command's peak in bytes, or 0 if a keeper that was unusually large has hidden it."""
    peak = max_rss * _UNIT
    return 0 if _USUAL_SIZE < peak <= own_size + _SLACK else peak
