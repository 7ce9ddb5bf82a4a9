"""What each `operation` does. All of it blocks."""

import errno
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from runner.sdk import Json, Parameters, Result, show
from runner.sdk.helpers.atomic import atomic_write
from runner.sdk.helpers.globs import expand
from runner.sdk.helpers.path_names import local_path
from runner_executor_filesystem.listing import in_order, row_of

OPERATIONS = ("ls", "stat", "mkdir", "touch", "mv", "rm", "chmod", "chown", "symlink")


def mode_of(written: str) -> int:
    if not re.fullmatch(r"(0o?)?[0-7]{3,4}", written):
        raise ValueError(f"the mode must be in octal, such as 640, not {show(written)!r}")
    return int(written, 8)


class Operation:
    """One attempt's operation. It has a method for each name in `OPERATIONS`."""

    def __init__(self, parameters: Parameters, stopped: threading.Event) -> None:
        self._parameters = parameters
        self._stopped = stopped
        paths = parameters["path"]
        self._written: list[str] = [paths] if isinstance(paths, str) else paths

    def run(self) -> Result:
        if (name := self._parameters["operation"]) not in OPERATIONS:
            raise ValueError(f"operation: {show(name)!r} is not one of {', '.join(OPERATIONS)}")
        result: Result = getattr(self, name)()
        return result

    def ls(self) -> Result:
        paths: list[str] = []
        for path in self._matches():
            if os.path.isdir(path):
                paths += (os.path.join(path, name) for name in sorted(os.listdir(path)))
            else:
                paths.append(path)
        return self._listing(row for row in map(row_of, paths) if row["exists"])

    def stat(self) -> Result:
        return self._listing(map(row_of, self._matches()))

    def mkdir(self) -> Result:
        return self._each(self._named(), lambda path: os.makedirs(path, exist_ok=True))

    def touch(self) -> Result:
        def touch(path: str) -> None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).touch()

        return self._each(self._named(), touch)

    def rm(self) -> Result:
        paths = [path for path in self._matches() if os.path.lexists(path)]
        for path in paths:
            if not os.path.islink(path) and Path.cwd().is_relative_to(os.path.realpath(path)):
                raise ValueError(f"rm would remove {path!r}, in which runner itself works")
        return self._each(paths, _remove)

    def mv(self) -> Result:
        paths, written = self._matches(), self._parameters["destinationPath"]
        target = _plain(written)
        into_folder = written.endswith("/") or os.path.isdir(target)
        moves = {
            os.path.join(target, os.path.basename(path.rstrip("/")))
            if into_folder
            else target: path
            for path in paths
        }
        if len(moves) < len(paths):
            hint = "" if into_folder else ": to name a folder, end it with a /"
            raise ValueError(f"several files would be moved to one name at {target}{hint}")
        return self._each(moves, lambda to: _move(moves[to], to))

    def chmod(self) -> Result:
        given = self._parameters
        mode = mode_of(given.get("permissionsMode") or given["permissionMode"])
        return self._each(self._matches(), lambda path: os.chmod(path, mode))

    def chown(self) -> Result:
        given = self._parameters
        user, group = given.get("uid", -1), given.get("guid", given.get("gid", -1))
        return self._each(self._matches(), lambda path: os.chown(path, user, group))

    def symlink(self) -> Result:
        if len(self._written) != 1:
            raise ValueError("symlink takes one path")
        (target,) = self._named()
        link = _plain(self._parameters["destinationPath"])
        # As `ln -s` does, it counts a relative path from the link, if that leads anywhere.
        folder = os.path.realpath(os.path.dirname(link))
        if not os.path.exists(os.path.join(folder, target)):
            target = os.path.relpath(os.path.realpath(target, strict=True), folder)
        return self._each([link], lambda path: os.symlink(target, path))

    def _named(self) -> list[str]:
        return list(map(_plain, self._written))

    def _matches(self) -> list[str]:
        found = (path for one in self._written for path in expand(local_path(one), braces=True))
        return list(dict.fromkeys(found))

    def _each(self, paths: Iterable[str], change: Callable[[str], object]) -> Result:
        done = []
        for path in paths:
            if self._stopped.is_set():
                raise InterruptedError
            change(path)
            done.append(path)
        return Result(data=done, summary=f"paths: {len(done)}")

    def _listing(self, found: Iterable[dict[str, Json]]) -> Result:
        rows = in_order(found, self._parameters)
        first = {"exists": 0, "file": None, "path": None} | (rows[0] if rows else {})
        return Result(data=rows, extras={"first_match": first}, summary=f"paths: {len(rows)}")


def _plain(written: str) -> str:
    return str(Path(show(local_path(written))))


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:  # it may have gone with a folder that matched as well
        Path(path).unlink(missing_ok=True)


def _move(path: str, to: str) -> None:
    os.lstat(path)
    Path(to).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(path, to)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if os.path.isdir(path) or os.path.islink(path):
            shutil.move(path, to)
            return
        with atomic_write(Path(to), fsync=True) as temporary:
            shutil.copy2(path, temporary)
        os.unlink(path)
