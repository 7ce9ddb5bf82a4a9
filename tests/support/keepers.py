"""A real keeper with no node, which a test drives through the keeper's own protocol."""

import json
import socket
import subprocess
import sys
from types import SimpleNamespace
from typing import NamedTuple

import psutil

from runner.keeper import spool
from runner.keeper.frames import Kind, pack, pack_json, parse
from runner.sdk.helpers.process import request_for
from support.sandbox import wait_for

_SERVE = """
import socket, sys
from runner.keeper.server import Keeper
connection = socket.socket(fileno=int(sys.argv[3]))
connection.set_inheritable(False)
Keeper(*sys.argv[1:3]).serve(connection)
"""


class Outcome(NamedTuple):
    code: int | None
    stdout: bytes
    stderr: bytes


class BareKeeper:
    """It works in `cwd`, keeps its spool in `folder`, and takes `shell` for /bin/sh.

    `setup` is Python code for its process to run first.
    """

    def __init__(self, folder, cwd, environment, shell="/bin/sh", setup=""):
        self.shell, self.number, self.facts = shell, 0, {}
        self._received, self._frames = bytearray(), {}
        if not folder.exists():
            spool.create(str(folder), "boot")
        self._socket, its = socket.socketpair()
        self._socket.settimeout(60)
        with its:
            argv = [sys.executable, "-c", setup + _SERVE, folder, shell, str(its.fileno())]
            self.process = subprocess.Popen(argv, cwd=cwd, pass_fds=[its.fileno()])
        self.inherit(environment)

    def inherit(self, environment):
        self.environment = environment
        self._socket.sendall(pack_json(Kind.ENVIRONMENT, 0, environment))

    def send(self, kind, number=0):
        self._socket.sendall(pack(kind, number))

    def start(self, command, chain="MAIN", **seconds):
        self.number += 1
        attempt = SimpleNamespace(marker=f"{self.process.pid}.{self.number}", chain_id=chain)
        self.request = request = request_for(attempt, command, self.environment, **seconds)
        stdin = b"" if request.stdin is None else pack(Kind.STDIN, self.number, request.stdin)
        label = pack(Kind.HELD, self.number, request.label.encode())
        self._socket.sendall(stdin + label + pack_json(Kind.START, self.number, request.fields))
        return self.number

    def outcome(self, number):
        frames = self._frames.setdefault(number, {})
        while Kind.EXIT not in frames:
            data = self._socket.recv(2**16)
            assert data, "the keeper has died"
            self._received += data
            whole, size = parse(self._received)
            del self._received[:size]
            for kind, job, _, content in whole:
                of_job = self._frames.setdefault(job, {})
                of_job[kind] = of_job.get(kind, b"") + content
        self.send(Kind.RELEASE, number)
        self.facts, self.answer = json.loads(frames[Kind.EXIT]), frames.get(Kind.ANSWER)
        return Outcome(
            self.facts["code"], frames.get(Kind.STDOUT, b""), frames.get(Kind.STDERR, b"")
        )

    def run(self, command, **seconds):
        return self.outcome(self.start(command, **seconds))

    def children(self):
        return psutil.Process(self.process.pid).children()

    def spares(self, count=2):
        """Have it start spare shells, and return them."""
        self.send(Kind.EXPECT, count)
        wait_for(lambda: len(self.children()) == count)
        return self.children()

    def close(self):
        self._socket.close()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
