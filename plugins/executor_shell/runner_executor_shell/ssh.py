"""Running a command on another machine."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from runner.sdk import Attempt, Parameters, Stream, Text, authored, require, show
from runner.sdk.environment import encode
from runner.sdk.process import KILL_AFTER
from runner_executor_shell.rendering import Invocation

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHClientProcess, SSHReader

_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_CONNECT_SECONDS = 30
_KEEPALIVE_SECONDS = 15
_READ_SIZE = 2**16
_PRELUDE = "RUNNER_NEWLINE='\n'; IFS= read -r RUNNER_SETUP && eval \"$RUNNER_SETUP\" || exit 126; "
"""Takes the assignments from the first line of input. On the command line they would show in `ps`,
and a login shell with other rules for quotes could run them."""


async def run_remotely(attempt: Attempt, invocation: Invocation) -> int:
    """The exit code, or minus the signal, as from `run_process`."""
    parameters = attempt.parameters
    command, setup = _remote_command(invocation, parameters.get("cwd"))
    options = await asyncio.to_thread(_options, parameters)
    import asyncssh

    where = f"{options['host']}:{options['port']}"
    try:
        async with asyncssh.connect(**options) as connection:
            return await _run(attempt, connection, command, setup + (invocation.stdin or b""))
    except asyncssh.HostKeyNotVerifiable:
        files = parameters.get("known_hosts", _KNOWN_HOSTS[0])
        raise ValueError(
            f"the host key of {where} is not in {files}, or has changed. Check it, and add it: "
            f"ssh-keyscan -p {options['port']} {options['host']} >> {files}"
        ) from None
    except (asyncssh.Error, OSError) as error:
        raise ValueError(f"SSH to {where}: {str(error) or 'no answer in time'}") from None


def _options(parameters: Parameters) -> dict[str, Any]:
    """It blocks: the library is slow to import, and keys are read from disk."""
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
        "known_hosts": asyncssh.read_known_hosts(path("known_hosts") or list(usual_files)),
        "config": None,  # ~/.ssh/config could turn the check of host keys off
        "password": show(parameters.get("password")) or None,
        "passphrase": show(parameters.get("passphrase")) or None,
        "connect_timeout": _CONNECT_SECONDS,
        "keepalive_interval": _KEEPALIVE_SECONDS,
    }
    if username := setting("username"):
        options["username"] = username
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


def _remote_command(invocation: Invocation, folder: str | None) -> tuple[str, bytes]:
    """The command, and the line of input that sets it up, if it needs one."""
    steps, command = [], invocation.command
    for name, value in invocation.env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"env: a shell cannot set a variable named {name!r}")
        steps.append(f"export {name}={_quoted(value)}")
    if folder:
        steps.append(f"cd -- {_quoted(_confined(folder))}")
    if isinstance(command, list):
        steps.append(f"set -- {' '.join(map(_quoted, command))}")
        command = 'exec "$@"'
    if not steps:
        return command, b""
    return _PRELUDE + command, encode(" && ".join([*steps, ":\n"]))


def _quoted(text: str) -> str:
    return shlex.quote(text).replace("\n", "'\"$RUNNER_NEWLINE\"'")


def _confined(folder: str) -> str:
    """The other machine's links cannot be seen from here, so this goes by the spelling."""
    if isinstance(folder, Text):
        first = folder.pieces[0]
        written = os.path.dirname(first) if isinstance(first, str) else ""
        rest = PurePosixPath(folder[len(written) :])
        if ".." in rest.parts or (not written and (rest.is_absolute() or folder == "-")):
            raise ValueError(f"a value from outside takes cwd out of the folder {written or '.'!r}")
    return folder


async def _run(
    attempt: Attempt, connection: "SSHClientConnection", command: str, data: bytes
) -> int:
    process: SSHClientProcess[bytes] = await connection.create_process(command, encoding=None)
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(data)
        process.stdin.write_eof()
    ended = asyncio.gather(
        _copy(process.stdout, attempt, "stdout"),
        _copy(process.stderr, attempt, "stderr"),
        process.wait_closed(),
    )
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        await _end(process, ended)
        raise
    finally:
        ended.cancel()
    if process.exit_signal:
        return -getattr(signal, f"SIG{process.exit_signal[0]}", signal.SIGKILL)
    if process.exit_status is None:
        raise ConnectionError("the connection closed before the command ended")
    return process.exit_status


async def _copy(reader: "SSHReader[bytes]", attempt: Attempt, stream: Stream) -> None:
    while data := await reader.read(_READ_SIZE):
        if not attempt.output.write(stream, data):
            await attempt.output.drain()


async def _end(process: "SSHClientProcess[bytes]", ended: "asyncio.Future[Any]") -> None:
    """Closing the connection would leave the command running."""
    with contextlib.suppress(OSError):
        try:
            process.terminate()
            await asyncio.wait([ended], timeout=KILL_AFTER)
        finally:
            if not ended.done():
                process.kill()
        await asyncio.wait([ended], timeout=1)
