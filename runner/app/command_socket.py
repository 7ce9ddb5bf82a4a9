"""The socket on which a daemon offers warm starts, and what its two ends must share."""

import contextlib
import os
import socket
import sys
from collections.abc import Iterator

_NAME = "commands.sock"
_NAMESPACES = ("mnt", "net", "pid", "user", "uts")
_RIGHTS = ("Uid:", "Gid:", "CapEff:")


@contextlib.contextmanager
def socket_path(state_folder: str) -> Iterator[str]:
    """A path to the socket that is short enough to bind or connect to."""
    folder = os.open(state_folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{_NAME}"
    finally:
        os.close(folder)


def is_peer_alike(connection: socket.socket) -> bool:
    """Return whether the other end has this process's user, rights and view of the machine."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _ = memoryview(credentials).cast("I")
    try:
        return uid == os.geteuid() and _standing(f"/proc/{pid}") == _standing("/proc/self")
    except OSError:
        return False


def _standing(process: str) -> object:
    with open(f"{process}/status", errors="replace") as status:
        fields = {name: values for name, *values in map(str.split, status)}
    groups, root = {*fields["Groups:"], *fields["Gid:"]}, os.stat(f"{process}/root")
    namespaces = [os.readlink(f"{process}/ns/{name}") for name in _NAMESPACES]
    return [fields[name] for name in _RIGHTS], groups, namespaces, root.st_dev, root.st_ino


def python_variables() -> dict[str, str]:
    """Return the variables that take effect as Python starts, so that no fork can change them."""
    return {name: text for name, text in os.environ.items() if name.startswith(("PYTHON", "LD_"))}


def installation() -> bytes:
    """Return a description of the Python that runs this process, and of where it finds code."""
    searched = sys.path if sys.flags.safe_path else sys.path[1:]
    paths = [os.path.realpath(path) for path in (sys.executable, __file__, *searched)]
    return ascii((paths, sorted(python_variables().items()), sys.getfilesystemencoding())).encode()
