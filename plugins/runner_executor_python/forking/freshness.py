"""Whether a new interpreter would load what this one has loaded."""

from __future__ import annotations

import os
import site
import sys
import time
from collections.abc import Iterable

_FILE_CLOCK = 5
"""CLOCK_REALTIME_COARSE, from which files get their times."""
_TIME_ZONE = "/etc/localtime"


class Sources:
    """The files of an interpreter's modules, and the folders that it has looked for them in."""

    def __init__(self) -> None:
        self._began = time.clock_gettime_ns(_FILE_CLOCK)
        self._cwd = os.getcwd()
        self._interpreter = _version("/proc/self/exe")
        self._paths = _module_files()
        self._files: dict[bytes, tuple[int, int] | None] = {}
        self._folders: dict[str, tuple[tuple[int, int] | None, set[str]]] = {}
        self._names = {"sitecustomize", "usercustomize"}
        """Those that imports have looked for in the folders."""
        self._searched: set[str] = set()
        self._logs: dict[str, int] = {}
        self._is_torn = False
        sys.meta_path.append(self)

    def find_spec(self, name: str, folders: Iterable[str] | None, target: object = None) -> None:
        """As the last of the finders, note a module that is missing. It may be added later."""
        self._names.add(name.rpartition(".")[2])
        self._searched.update(folders or ())

    def note(self, logs: dict[str, int]) -> None:
        """Take what is loaded now as the state to compare with. `logs` maps paths to inodes."""
        sys.meta_path.remove(self)
        self._logs = logs
        self._names.update(name.partition(".")[0] for name in sys.modules)
        paths = self._paths | _module_files() | {os.path.join(sys.prefix, "pyvenv.cfg"), _TIME_ZONE}
        for entry in {*sys.path, *self._searched, *_install_folders()}:
            if os.path.isdir(entry):
                self._folders[entry] = _, names = _version(entry), self._names_in(entry)
                paths.update(os.path.join(entry, name) for name in names if name.endswith(".pth"))
            else:
                paths.add(entry)
        self._files = {os.fsencode(path): _version(path) for path in paths}
        now = time.time_ns()  # a file that changed during the imports may have been read before
        self._is_torn = any(one and self._began <= one[1] <= now for one in self._files.values())
        for path in list(sys.path_importer_cache):
            if (_version(path) or (0, 0))[1] >= self._began:
                del sys.path_importer_cache[path]

    def have_changed(self, program: bytes) -> bool:
        """`program` is the file that would be run for a new interpreter."""
        if self._is_torn or _version(program) != self._interpreter or os.getcwd() != self._cwd:
            return True
        for path, version in self._files.items():
            if _version(path) != version:
                return True
        for log, inode in self._logs.items():
            if _inode(_version(log)) != inode:  # it has been rotated
                return True
        for folder, (version, names) in self._folders.items():
            now = _version(folder)
            if now != version:
                if _inode(now) != _inode(version) or self._names_in(folder) != names:
                    return True
                self._folders[folder] = now, names
        return False

    def _names_in(self, folder: str) -> set[str]:
        """Those that bear on imports. Steps may write other files there all the time."""
        return {
            name
            for name in os.listdir(folder)
            if name.endswith((".pth", ".dist-info", ".egg-info"))
            or (name.endswith((".py", ".so")) and name.partition(".")[0] in self._names)
            or name in self._names
        }


def _version(path: str | bytes) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns


def _inode(version: tuple[int, int] | None) -> int | None:
    return version[0] if version else None


def _install_folders() -> list[str]:
    """Where packages may be installed. A folder joins `sys.path` only if it exists at the start."""
    own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [*site.getsitepackages(), *own]


def _module_files() -> set[str]:
    # Asking a lazy module for an attribute would load it.
    modules = (one for one in list(sys.modules.values()) if issubclass(type(one), type(sys)))
    files = (object.__getattribute__(one, "__dict__").get("__file__") for one in modules)
    # The standard library is upgraded as a whole, so one of its files can stand for all.
    standard = os.path.dirname(os.__file__) + os.sep
    paths = (file for file in files if isinstance(file, str))
    return {
        os.__file__,
        *(one for one in paths if "-packages" in one or not one.startswith(standard)),
    }
