"""The machine under the contenders: describing it, and slowing its disk."""

import os
import platform
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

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


@contextmanager
def slow_fsync(milliseconds: float) -> Iterator[None]:
    """Delay each fsync and fdatasync of every process that is started from now on."""
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        source = Path(__file__).with_name("slow_fsync.c")
        delay = f"-DDELAY_US={round(1000 * milliseconds)}"
        subprocess.run(["cc", "-shared", "-fPIC", delay, "-o", library.name, source], check=True)
        os.chmod(library.name, 0o755)  # PostgreSQL may run as another user
        os.environ["LD_PRELOAD"] = library.name
        try:
            yield
        finally:
            del os.environ["LD_PRELOAD"]
