"""Running a command on another machine."""

import asyncio
import contextlib
import getpass
import os
import signal
from typing import TYPE_CHECKING, Any

from runner.sdk import Attempt, Parameters, Stream, authored, require, show
from runner.sdk.helpers.process import KILL_AFTER
from runner_executor_shell.remote_text import GROUP_LINE, ending_command, remote_command
from runner_executor_shell.rendering import Invocation

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHClientProcess, SSHReader

_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_CONNECT_SECONDS = 30
_KEEPALIVE_SECONDS = 15
_READ_SIZE = 2**16
_KILL_WAIT_SECONDS = 2.0


async def run_remotely(attempt: Attempt, invocation: Invocation) -> int:
    """Run a command over SSH. Returns its exit code or minus its signal, as `run_process` does."""
    parameters = attempt.parameters
    options = await asyncio.to_thread(_options, parameters)
    # OpenSSH passes no signal on to a session of root's, so there we need the process group.
    is_root = options["username"] == "root"
    command, setup = remote_command(invocation, parameters.get("cwd"), reports_group=is_root)
    import asyncssh

    where = f"{options['host']}:{options['port']}"
    try:
        async with asyncssh.connect(**options) as connection:
            return await _Session(attempt, connection).run(command, setup, invocation.stdin or b"")
    except asyncssh.HostKeyNotVerifiable:
        files = parameters.get("known_hosts", _KNOWN_HOSTS[0])
        raise ValueError(
            f"the host key of {where} is not in {files}, or has changed. Check it, and add it: "
            f"ssh-keyscan -p {options['port']} {options['host']} >> {files}"
        ) from None
    except (asyncssh.Error, OSError) as error:
        raise ValueError(f"SSH to {where}: {str(error) or 'no answer in time'}") from None


def _options(parameters: Parameters) -> dict[str, Any]:
    """Return asyncssh's options for a process's parameters.

    It blocks: the library is slow to import, and keys are read from disk.
    """
    asyncssh = require("asyncssh", "ssh")

    def setting(key: str) -> str:
        return authored(parameters.get(key), f"the SSH {key}")

    def path(key: str) -> str:
        return os.path.expanduser(setting(key))

    host, port = setting("host"), setting("port") or "22"
    if not host:
        raise ValueError("host is empty: leave the key out to run the command on this machine")
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError(f"port: {port!r} is not a port number")
    usual_files = filter(os.path.exists, map(os.path.expanduser, _KNOWN_HOSTS))
    options = {
        "host": host,
        "port": int(port),
        "username": setting("username") or getpass.getuser(),
        "known_hosts": asyncssh.read_known_hosts(path("known_hosts") or list(usual_files)),
        "config": None,  # ~/.ssh/config could turn the check of host keys off
        "password": show(parameters.get("password")) or None,
        "passphrase": show(parameters.get("passphrase")) or None,
        "connect_timeout": _CONNECT_SECONDS,
        "keepalive_interval": _KEEPALIVE_SECONDS,
    }
    if agent := path("agent"):
        options["agent_path"] = agent
    elif options["password"] or path("privateKey"):
        # Other keys would use up the tries that the server allows.
        options |= {"agent_path": None, "client_keys": None}
    if key_file := path("privateKey"):
        try:
            options["client_keys"] = asyncssh.load_keypairs([key_file], options["passphrase"])
        except (ValueError, OSError) as error:
            raise ValueError(f"privateKey: {error}") from None
    return options


class _Session:
    def __init__(self, attempt: Attempt, connection: "SSHClientConnection") -> None:
        self._output = attempt.output
        self._connection = connection
        self._group: asyncio.Future[int] | None = None

    async def run(self, command: str, setup: bytes, stdin: bytes) -> int:
        if setup:
            self._group = asyncio.get_running_loop().create_future()
        process = await self._connection.create_process(command, encoding=None)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(setup + stdin)
            process.stdin.write_eof()
        ended = asyncio.create_task(self._follow(process))
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                await self._end(process, ended)
            raise
        finally:
            ended.cancel()
        if process.exit_signal:
            return -getattr(signal, f"SIG{process.exit_signal[0]}", signal.SIGKILL)
        if process.exit_status is None:
            raise ConnectionError("the connection closed before the command ended")
        return process.exit_status

    async def _follow(self, process: "SSHClientProcess[bytes]") -> None:
        # A broken connection shows as a missing exit status.
        await asyncio.gather(
            self._copy(process.stdout, "stdout"),
            self._copy(process.stderr, "stderr"),
            process.wait_closed(),
            return_exceptions=True,
        )

    async def _copy(self, reader: "SSHReader[bytes]", stream: Stream) -> None:
        while data := await reader.read(_READ_SIZE):
            group = self._group if stream == "stderr" else None
            if group and not group.done() and (found := GROUP_LINE.search(data)):
                group.set_result(int(found[1]))
                data = data[: found.start()] + data[found.end() :]
            if data and not self._output.write(stream, data):
                await self._output.drain()

    async def _end(self, process: "SSHClientProcess[bytes]", ended: "asyncio.Task[None]") -> None:
        """End the remote command, which closing the connection would leave running."""
        if self._group:
            await asyncio.wait([self._group], timeout=_KILL_WAIT_SECONDS)
        if self._group and self._group.done():
            # Only now is it known that this server runs what it is sent. One with a forced
            # command would run that again.
            async with asyncio.timeout(KILL_AFTER + _CONNECT_SECONDS):
                await self._connection.run(ending_command(self._group.result()))
        else:
            try:
                process.terminate()
                await asyncio.wait([ended], timeout=KILL_AFTER)
            finally:
                if not ended.done():
                    process.kill()
        await asyncio.wait([ended], timeout=_KILL_WAIT_SECONDS)
