"""Connecting to an SSH server whose host key is known."""

import asyncio
import contextlib
import getpass
import os
import random
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.expressions.values import authored, show
from runner.sdk import schema
from runner.sdk.plugin import Parameters, require

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHKnownHosts

KEYS = {
    "username": schema.text("Default: the user that runner runs as."),
    "password": schema.secret(),
    "privateKey": schema.text("The path of a private key. Default: those in ~/.ssh."),
    "passphrase": schema.secret("Unlocks the private key."),
    "agent": schema.text("The path of an SSH agent's socket. Default: $SSH_AUTH_SOCK."),
    "known_hosts": schema.text("The file of trusted host keys. Default: ~/.ssh/known_hosts."),
}
"""The parameters that `connect` reads, besides `host` and `port`."""

_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_CONNECT_SECONDS = 30
_KEEPALIVE_SECONDS = 15
_RETRY_DELAYS = (0.1, 0.2, 0.5, 1, 1, 2, 2, 4, 4)


@contextlib.asynccontextmanager
async def connect(parameters: Parameters) -> AsyncIterator["SSHClientConnection"]:
    """Hold a connection for a block.

    Raises `ValueError` for a bad parameter, and `ConnectionError` if the connection cannot be made
    or breaks.
    """
    options = await asyncio.to_thread(_options, parameters)
    import asyncssh

    host, port = options["host"], options["port"]

    def failure(error: Exception) -> ConnectionError:
        return ConnectionError(f"SSH to {host}:{port}: {str(error) or 'no answer in time'}")

    try:
        connection = await _connect(options)
    except asyncssh.HostKeyNotVerifiable:
        files = parameters.get("known_hosts", _KNOWN_HOSTS[0])
        raise ConnectionError(
            f"the host key of {host}:{port} is not in {files}, or has changed. Check it, and add "
            f"it: ssh-keyscan -p {port} {host} >> {files}"
        ) from None
    except (asyncssh.Error, OSError) as error:
        raise failure(error) from None
    try:
        async with connection:
            yield connection
    except (asyncssh.Error, BrokenPipeError, ConnectionResetError) as error:
        raise failure(error) from None


async def _connect(options: dict[str, Any]) -> "SSHClientConnection":
    """Try again if the server hangs up before the login, as sshd does past its `MaxStartups`."""
    import asyncssh

    class Client(asyncssh.SSHClient):
        has_begun_login = False

        def begin_auth(self, username: str) -> None:
            Client.has_begun_login = True

    for delay in _RETRY_DELAYS:
        try:
            return await asyncssh.connect(client_factory=Client, **options)
        except (asyncssh.ConnectionLost, BrokenPipeError, ConnectionResetError):
            if Client.has_begun_login:  # another try could lock the account
                raise
        await asyncio.sleep(delay * random.uniform(0.5, 1.5))
    return await asyncssh.connect(**options)


def _options(parameters: Parameters) -> dict[str, Any]:
    """Return asyncssh's options. It blocks: the library is slow to import, and keys are read."""
    asyncssh = require("asyncssh", "ssh")

    def setting(key: str) -> str:
        return show(authored(parameters.get(key), f"the SSH {key}"))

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
        "known_hosts": _known_hosts([path("known_hosts")] if path("known_hosts") else usual_files),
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


def _known_hosts(files: Iterable[str]) -> "SSHKnownHosts":
    """Read host keys as OpenSSH does: a line that makes no sense is skipped."""
    from asyncssh import SSHKnownHosts

    known = SSHKnownHosts()
    for file in files:
        for line in Path(file).read_text("utf-8-sig", errors="replace").splitlines():
            with contextlib.suppress(ValueError):
                known.load(line)
    return known
