"""Ending a forked step. Python's own exit takes all modules apart, which costs several steps."""

from __future__ import annotations

import _thread
import atexit
import gc
import io
import sys
from collections.abc import Callable


class Leaving:
    """An exit that does all that Python's would do for the step's own objects."""

    def __init__(self, c_exit: Callable[[int], object]) -> None:
        self._c_exit = c_exit
        self._files: list[io.IOBase] = []
        self._module_count = 0
        atexit.register(self._flush)  # before any other, so it runs last

    def note(self) -> None:
        """Take what exists now as shared by all steps."""
        base = io.IOBase.__base__ or io.IOBase
        self._files = [one for one in gc.get_objects() if issubclass(type(one), base)]
        self._module_count = len(sys.modules)
        self._flush()

    def leave(self, code: int) -> None:
        """Exit, or return if a thread or an object with a finalizer needs Python's own exit."""
        if _thread._count():
            return
        if "threading" in sys.modules:
            sys.modules["threading"]._shutdown()
        atexit._run_exitfuncs()
        if _has_finalizers():
            gc.collect()
            if _has_finalizers():
                return
        while len(sys.modules) > self._module_count:  # to look at the others would copy their pages
            sys.modules.popitem()
        gc.collect()
        self._c_exit(code)

    def _flush(self) -> None:
        for file in self._files:
            try:  # noqa: SIM105
                file.flush()
            except (OSError, ValueError):  # it is closed
                pass


def _has_finalizers() -> bool:
    """Whether one of the step's objects has one. The collector lists none that it has frozen."""
    return any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects())))
