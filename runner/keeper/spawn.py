"""Starting a program in a process group of its own."""

import contextlib
import errno
import fcntl
import os
import pwd
import signal
import stat
from collections.abc import Iterable, Iterator, Mapping

SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM})
"""Errors that pass when other work ends."""
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_NOT_FOUND = (errno.ENOENT, errno.ENOTDIR)
_STEPS = ("set the priority", "become the user {user}", "enter the folder {cwd}", "start {program}")
_NICE, _USER, _FOLDER, _START = range(4)


class StartError(Exception):
    """Why a program cannot be started, in words for the attempt."""


class Program:
    """What to start, and how."""

    def __init__(
        self,
        argv: list[str],
        inherited: dict[bytes, bytes],
        own: dict[bytes, bytes],
        cwd: str | None = None,
        user: str | None = None,
        nice: int | None = None,
    ) -> None:
        self.argv, self.inherited, self.own = argv, inherited, own
        self.cwd, self.user, self.nice = cwd, user, nice
        self.needs_fork = user is not None or nice is not None

    def spawn(self, descriptors: Mapping[int, int]) -> int:
        """Start it and return its pid. `descriptors` maps each of the program's to one of ours.

        Raises `OSError` for a shortage, and `StartError` for anything else.
        """
        try:
            with _out_of_the_way(descriptors) as sources:
                return self._fork(sources) if self.needs_fork else self._spawn_directly(sources)
        except ValueError as error:  # a NUL byte, or an empty name
            raise StartError(f"cannot start {self.argv[0]}: {error}") from None

    def paths(self) -> list[bytes]:
        """The files that its name may stand for, in the order to try them."""
        name = os.fsencode(self.argv[0])
        if b"/" in name:
            return [name]
        folders = (self.inherited | self.own).get(b"PATH", os.defpath.encode()).split(b":")
        paths = (os.path.join(folder, name) for folder in folders)
        return [path for path in paths if os.path.lexists(path)]

    def _spawn_directly(self, descriptors: Mapping[int, int]) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in descriptors.items()]
        step, number = _FOLDER, errno.ENOENT
        try:
            with _in_folder(self.cwd):
                step = _START
                for path in self.paths():
                    try:
                        return os.posix_spawn(
                            path,
                            self.argv,
                            self.inherited | self.own,
                            file_actions=actions,
                            setpgroup=0,
                            setsigdef=_IGNORED_BY_PYTHON,
                        )
                    except OSError as error:
                        number = error.errno or 0 if number in _NOT_FOUND else number
        except OSError as error:
            number = error.errno or 0
        raise self._failure(step, number)

    def _fork(self, descriptors: Mapping[int, int]) -> int:
        """The slower way, for what `posix_spawn` cannot set."""
        try:
            account = None if self.user is None else pwd.getpwnam(self.user)
        except KeyError:
            raise StartError(f"there is no user {self.user} on this machine") from None
        reader, writer = os.pipe()
        with open(reader, "rb", 0) as report:
            try:
                if not (pid := os.fork()):
                    self._become(descriptors, account, writer)
            finally:
                os.close(writer)
            failure = report.read(2)  # nothing, once the program has replaced the child
        if failure:
            os.waitpid(pid, 0)
            raise self._failure(failure[0], failure[1])
        return pid

    def _become(
        self, descriptors: Mapping[int, int], account: pwd.struct_passwd | None, report: int
    ) -> None:
        step, number = _NICE, errno.EINVAL
        try:
            os.setpgid(0, 0)
            report = fcntl.fcntl(report, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1)
            for its, ours in descriptors.items():
                os.dup2(ours, its)
            for ignored in _IGNORED_BY_PYTHON:
                signal.signal(ignored, signal.SIG_DFL)
            if self.nice is not None:
                os.setpriority(os.PRIO_PROCESS, 0, self.nice)
            step = _USER
            if account and account.pw_uid != os.geteuid():
                _switch_to(account)
            step = _FOLDER
            if self.cwd is not None:
                os.chdir(self.cwd)
            step = _START
            os.execvpe(self.argv[0], self.argv, self.inherited | self.own)
        except OSError as error:
            number = error.errno or number
        finally:
            os.write(report, bytes((step, number)))
            os._exit(127)

    def _failure(self, step: int, number: int) -> Exception:
        if number in SHORTAGES:
            return OSError(number, os.strerror(number))
        if number == errno.E2BIG:
            return StartError(
                "the arguments and variables are too large together: pass data on standard input"
            )
        what = _STEPS[step].format(user=self.user, cwd=self.cwd, program=self.argv[0])
        if self.user and step in (_FOLDER, _START):
            what += f" as the user {self.user}"
        return StartError(f"cannot {what}: {os.strerror(number)}")


def open_pipes(numbers: Iterable[int]) -> tuple[dict[int, int], dict[int, int]]:
    """Our ends and a program's ends of a pipe for each of its descriptors. It reads only from 0."""
    ours: dict[int, int] = {}
    its: dict[int, int] = {}
    try:
        for number in numbers:
            if number:
                ours[number], its[number] = os.pipe()
            else:
                its[0], ours[0] = os.pipe()
    except OSError:
        close_all(ours)
        close_all(its)
        raise
    return ours, its


def close_all(descriptors: dict[int, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])


def _switch_to(account: pwd.struct_passwd) -> None:
    for descriptor in (0, 1, 2):  # or the program could not open /dev/stderr
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.fchown(descriptor, account.pw_uid, account.pw_gid)
    os.initgroups(account.pw_name, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)


@contextlib.contextmanager
def _out_of_the_way(descriptors: Mapping[int, int]) -> Iterator[Mapping[int, int]]:
    """The same descriptors, with none of ours at a number that the program's will take."""
    if descriptors.keys().isdisjoint(descriptors.values()):
        yield descriptors
        return
    moved: dict[int, int] = {}
    try:
        for its, ours in descriptors.items():
            moved[its] = fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1)
        yield moved
    finally:
        for copy in moved.values():
            os.close(copy)


@contextlib.contextmanager
def _in_folder(folder: str | None) -> Iterator[None]:
    """`posix_spawn` takes no folder. The keeper has one thread, so it can go there itself."""
    if folder is None:
        yield
        return
    home = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
    try:
        os.chdir(folder)
        yield
    finally:
        with contextlib.suppress(PermissionError):  # it may have been started where it cannot go
            os.fchdir(home)
        os.close(home)
