"""A command's side of a warm start."""

import contextlib
import marshal
import os
import socket
import sys

from runner.app.command_socket import installation, is_peer_alike, socket_path

MAX_FILES = 64
_STREAM_SETTINGS = ("encoding", "errors", "line_buffering")
_GREETING_TIMEOUT = 2.0
"""Enough for the daemon to start its server, which it does for the first command."""


def run_warm(state_folder: str) -> int | None:
    """Have the daemon's command server run this command, and return the exit code.

    None means that nothing has run, and that this process must do the work.
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        try:
            if not (_is_welcome(connection, state_folder) and _send_request(connection)):
                return None
            connection.settimeout(None)  # from here on, the fork may begin
            if not connection.recv(1):  # it could not take this process's place
                return None
        except OSError:
            return None
        except KeyboardInterrupt:
            print("\nAborted!", file=sys.stderr)
            return 1
        return _exit_code(connection)


def _is_welcome(connection: socket.socket, state_folder: str) -> bool:
    connection.settimeout(_GREETING_TIMEOUT)
    with socket_path(state_folder) as path:
        connection.connect(path)
    expected = installation()
    return is_peer_alike(connection) and connection.recv(len(expected) + 1) == expected


def _send_request(connection: socket.socket) -> bool:
    """Send all that the fork takes over. It is one message, so it arrives whole or not at all."""
    files = _inherited_files()
    if files[:3] != [0, 1, 2] or len(files) >= MAX_FILES:
        return False
    os.umask(umask := os.umask(0))
    streams = {
        name: {key: getattr(getattr(sys, name), key) for key in _STREAM_SETTINGS}
        for name in ("stdin", "stdout", "stderr")
    }
    request = marshal.dumps((sys.argv, dict(os.environ), umask, streams, files))
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(".", os.O_RDONLY))
        socket.send_fds(connection, [request], [folder, *files])
    return True


def _inherited_files() -> list[int]:
    """Return the descriptors that this process was started with. A path may name any of them."""
    inherited = []
    for number in sorted(map(int, os.listdir("/proc/self/fd"))):
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            if os.get_inheritable(number):
                inherited.append(number)
    return inherited


def _exit_code(connection: socket.socket) -> int:
    with contextlib.suppress(OSError):
        while True:
            try:
                if answer := connection.recv(1):
                    return answer[0]
                break
            except KeyboardInterrupt:
                connection.send(b"!")  # which interrupts the fork
    print("error: the command was killed, and may or may not have taken effect", file=sys.stderr)
    return 1
