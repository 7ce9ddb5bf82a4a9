"""The machine under the contenders: describing it, and slowing its disk."""

import ctypes
import functools
import os
import platform
import queue
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.contenders import UnavailableError

T = TypeVar("T")

_TIME_FSYNC = """
import os, statistics, tempfile, time
times = []
with tempfile.TemporaryFile(buffering=0) as file:
    for _ in range(25):
        file.write(bytes(4096))
        began = time.perf_counter()
        os.fsync(file.fileno())
        times.append(time.perf_counter() - began)
print(f"{1000 * statistics.median(times):.2f}")
"""


def describe() -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    # In a child, which gets the same delay as the contenders do.
    fsync = subprocess.check_output([sys.executable, "-c", _TIME_FSYNC], text=True).strip()
    return {
        "CPU": f"{len(os.sched_getaffinity(0))} cores of {(models or [platform.machine()])[0]}",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "fsync": f"{fsync} ms",
        "Load average at the start": f"{os.getloadavg()[0]:.1f}",
        "System": f"{platform.system()} {platform.release()}",
        "Python": platform.python_version(),
        "SQLite": sqlite3.sqlite_version,
    }


def with_slow_fsync(milliseconds: float, work: Callable[[], T]) -> T:
    """Do the work, and delay each fsync and fdatasync of every process that it starts."""
    if not milliseconds:
        return work()
    library, outcome = _slow_fsync_library(), Future[T]()

    def filtered() -> None:  # on a thread of its own, as a filter cannot be taken off
        try:
            if (listener := library.hold_fsyncs()) < 0:
                raise UnavailableError(f"seccomp: {os.strerror(ctypes.get_errno())}")
            listeners.put(listener)
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    def release() -> None:  # not started by `filtered`, whose filter it would keep in use
        library.release_fsyncs(listeners.get(), round(1000 * milliseconds))

    listeners: queue.SimpleQueue[int] = queue.SimpleQueue()
    for target in (filtered, release):
        threading.Thread(target=target, daemon=True).start()
    return outcome.result()


@functools.cache
def _slow_fsync_library() -> ctypes.CDLL:
    if not shutil.which("cc"):
        raise UnavailableError("a slower fsync needs a C compiler, cc")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("slow_fsync.c"), f"{folder}/slow_fsync.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-pthread", "-o", library, source], check=True)
        return ctypes.CDLL(library, use_errno=True)
