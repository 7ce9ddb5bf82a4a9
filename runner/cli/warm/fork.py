"""A fork of the command server, which takes the place of one command's process."""

import atexit
import fcntl
import gc
import marshal
import os
import signal
import socket
import sys
import threading
import time
import traceback
from typing import NoReturn

from runner.app.command_socket import installation
from runner.cli.root import run
from runner.cli.warm.client import MAX_FILES

_EXIT_UNFLUSHED = 120
"""What Python exits with if it cannot write the rest of its output."""


def serve_command(connection: socket.socket) -> NoReturn:
    """Greet a command, say that it begins, run it, and send it the exit code."""
    try:
        connection.send(installation())
        connection = _take_over(connection)
        threading.Thread(target=_share_fate, args=[connection], daemon=True).start()
        connection.send(b"!")
        connection.send(bytes([_run()]))
    finally:
        os._exit(0)


def _take_over(connection: socket.socket) -> socket.socket:
    """Become like the command's process. It returns the connection, under another descriptor."""
    size = connection.recv_into(bytearray(1), 1, socket.MSG_PEEK | socket.MSG_TRUNC)
    request, (folder, *received), _, _ = socket.recv_fds(connection, size, MAX_FILES)
    sys.argv, environment, umask, streams, numbers = marshal.loads(request)
    os.fchdir(folder)
    os.close(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for name, settings in streams.items():
        getattr(sys, name).reconfigure(**settings)
    own, *files = (_move_above(max(numbers), one) for one in (connection.detach(), *received))
    for file, number in zip(files, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.enable()
    return socket.socket(fileno=own)


def _move_above(number: int, descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, number + 1)
    os.close(descriptor)
    return moved


def _share_fate(connection: socket.socket) -> None:
    """Be interrupted whenever the command's own process is, and die with it.

    An orderly end would finish a waiting write, after the caller has taken the command for failed.
    """
    try:
        while connection.recv(1):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    finally:
        os._exit(0)


def _run() -> int:
    """Run the command and end as Python would, but without taking the modules apart."""
    code = 0
    try:
        run()
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException:
        traceback.print_exc()
        code = 1
    atexit._run_exitfuncs()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:
        return _EXIT_UNFLUSHED
    return code % 256
