"""Running a command on another machine."""

import asyncio
import contextlib
import signal
from typing import TYPE_CHECKING

from runner.sdk import Attempt, Stream
from runner.sdk.helpers import ssh
from runner.sdk.helpers.process import KILL_AFTER
from runner_executor_shell.remote_text import GROUP_LINE, ending_command, remote_command
from runner_executor_shell.rendering import Invocation

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHClientProcess, SSHReader

_ENDING_SECONDS = KILL_AFTER + 30
_READ_SIZE = 2**16
_KILL_WAIT_SECONDS = 2.0


async def run_remotely(attempt: Attempt, invocation: Invocation) -> int:
    """Run a command over SSH. Returns its exit code or minus its signal, as `run_process` does."""
    folder = attempt.parameters.get("cwd")
    async with ssh.connect(attempt.parameters) as connection:
        # OpenSSH passes no signal on to a session of root's, so there we need the process group.
        is_root = connection.get_extra_info("username") == "root"
        command, setup = remote_command(invocation, folder, reports_group=is_root)
        return await _Session(attempt, connection).run(command, setup, invocation.stdin or b"")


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
            raise ConnectionResetError("the connection closed before the command ended")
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
            async with asyncio.timeout(_ENDING_SECONDS):
                await self._connection.run(ending_command(self._group.result()))
        else:
            try:
                process.terminate()
                await asyncio.wait([ended], timeout=KILL_AFTER)
            finally:
                if not ended.done():
                    process.kill()
        await asyncio.wait([ended], timeout=_KILL_WAIT_SECONDS)
