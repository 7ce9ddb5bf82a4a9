"""Running a program for an attempt. A keeper starts it, and this follows it."""

import asyncio
import contextlib
import os
import pwd
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from runner.expressions.values import MAX_VALUE_BYTES, Json
from runner.keeper.frames import Frame, Kind, Label, Request
from runner.keeper.process_tree import KILL_AFTER as KILL_AFTER
from runner.keeper.process_tree import MARKER_VARIABLE as MARKER_VARIABLE
from runner.sdk.command import Command, Exit
from runner.sdk.command import describe_exit as describe_exit
from runner.sdk.executor import Attempt, Stream
from runner.timing.durations import brief

if TYPE_CHECKING:
    from runner.keeper.link import HeldJob

_BARE_PATH = "/usr/local/bin:/usr/bin:/bin"
_STREAMS: dict[int, Stream] = {Kind.STDOUT: "stdout", Kind.STDERR: "stderr"}


async def run_process(
    attempt: Attempt,
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stdin: bytes | None = None,
    pass_fds: Sequence[int] = (),
) -> int:
    """`run_command` for a plain command. The result is the exit code, or minus the signal."""
    folder = None if cwd is None else os.fspath(cwd)
    command = Command(argv, env or {}, folder, stdin, pass_fds=pass_fds)
    return (await run_command(attempt, command)).code


async def run_command(attempt: Attempt, command: Command) -> Exit:
    """Run a program in a process group of its own, streaming its output to the attempt.

    On cancellation, all that it started gets SIGTERM, and SIGKILL after `KILL_AFTER` seconds.
    Raises `OSError` if it cannot be started.
    """
    if in_node := getattr(attempt, "run_command", None):
        return await in_node(command)  # type: ignore[no-any-return]
    return await _run_without_node(attempt, command)


async def _run_without_node(attempt: Attempt, command: Command) -> Exit:
    """Run the command of a test's attempt, in a keeper of its own."""
    import tempfile

    from runner.keeper.link import Link

    def write(output: KeptOutput) -> bool:
        return attempt.output.write(output.stream, output.masked)

    link, reader = Link(tempfile.mkdtemp()), TranscriptReader(write, attempt.output.drain)
    request = request_for(attempt, command, dict(os.environ))
    job = link.start(request, reader)
    try:
        await until_ended(job)
    finally:
        job.release()
        await link.close(dismisses=True)
    return reader.exit(job.facts, command.note)


def request_for(
    attempt: Attempt,
    command: Command,
    environment: Mapping[str, str],
    spellings: frozenset[bytes] = frozenset(),
    label: Label | None = None,
    **seconds: float | None,
) -> Request:
    """What asks a keeper for a command. It inherits `environment`, and `spellings` are masked.

    `seconds` are its `timeout`, and the `cutoff` that its run's deadline sets.
    """
    env = {} if command.inherits_env else {"PATH": _BARE_PATH}
    if command.user is not None or not command.inherits_env:
        env |= _login_variables(command.user)
    if traceparent := getattr(attempt, "traceparent", None):
        env["TRACEPARENT"] = traceparent
    env |= command.env
    env[MARKER_VARIABLE] = attempt.marker
    if command.cwd is not None:
        env["PWD"] = os.path.abspath(command.cwd)
    if not command.argv:
        raise ValueError("there is no program to start")
    fields: dict[str, Any] = {
        "argv": list(map(_encodable, command.argv)),
        "env": {_encodable(name): _encodable(text) for name, text in env.items()},
        "inherits": command.inherits_env,
        "owner": attempt.chain_id,
    }
    optional = {"cwd": command.cwd, "user": command.user, **seconds}
    if limits := command.limits:
        optional |= {"memory": limits.memory, "cpu_time": limits.cpu_time, "nice": limits.nice}
    fields.update(pair for pair in optional.items() if pair[1] is not None)
    if command.has_answer:
        fields["has_answer"] = True
    if command.fork_server:
        fields["fork_server"] = list(map(_encodable, command.fork_server))
    for descriptor in command.pass_fds:
        os.fstat(descriptor)  # a closed one is the caller's error, not the connection's
        fields.setdefault("passed", []).append(descriptor)
    label = label or Label(attempt.marker)
    return Request(label, fields, command.stdin, command.pass_fds, environment, spellings)


def _encodable(text: str | bytes | os.PathLike[str]) -> str:
    return text if type(text) is str and text.isascii() else os.fsdecode(os.fsencode(text))


def _login_variables(user: str | None) -> dict[str, str]:
    with contextlib.suppress(KeyError):  # the keeper reports an unknown user
        account = pwd.getpwuid(os.geteuid()) if user is None else pwd.getpwnam(user)
        return {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
    return {}


async def until_ended(job: "HeldJob", is_left: Callable[[], bool] = lambda: False) -> None:
    """Wait for a job. If this is cancelled, the job is ended first, unless it `is_left` to run."""
    try:
        await job.ended.wait()
    except asyncio.CancelledError:
        if not is_left():
            job.stop()
            await job.ended.wait()
        raise


class KeptOutput(NamedTuple):
    """A piece of output as a keeper has it."""

    stream: Stream
    at: float
    masked: bytes
    unmasked: bytes | str
    """What the program wrote, or why that is not known."""
    position: int
    """Its place in the job's transcript."""


class TranscriptReader:
    """Passes on the output in a job's transcript, and gathers the rest for its `Exit`."""

    def __init__(
        self, write: Callable[[KeptOutput], bool], until_room: Callable[[], Awaitable[None]]
    ) -> None:
        self._write = write
        self.until_room = until_room
        self._unmasked: bytes | str | None = None
        self._answer = bytearray()
        self._answer_lacks: str | None = None

    def take(self, position: int, frame: Frame) -> bool:
        kind, _, at, data = frame
        unmasked = data if self._unmasked is None else self._unmasked
        self._unmasked = None
        if stream := _STREAMS.get(kind):
            return self._write(KeptOutput(stream, at, data, unmasked, position))
        if kind == Kind.ANSWER and isinstance(unmasked, str):
            self._answer_lacks = unmasked
        elif kind == Kind.ANSWER and isinstance(unmasked, bytes):
            self._answer += unmasked[: MAX_VALUE_BYTES + 1 - len(self._answer)]
        elif kind == Kind.UNMASKED:
            self._unmasked = data
        elif kind == Kind.MASKED:
            self._unmasked = "the output held a secret, so it was not kept while runner was down"
        elif kind == Kind.GAP:
            self._answer_lacks = lack = f"some output is missing: {data.decode(errors='replace')}"
            self._write(KeptOutput("stdout", at, b"", lack, position))
            self._write(KeptOutput("stderr", at, f"\n[runner: {lack}]\n".encode(), lack, position))
        return True

    def exit(self, facts: Mapping[str, Any], note: Json) -> Exit:
        """The job's end, from the facts of its last frame. Raises `OSError` if it has no result."""
        cause, code = facts.get("cause"), facts.get("code")
        if error := facts.get("error"):
            raise OSError(error)
        if cause == "lost" or code is None:
            raise OSError("the command's outcome is unknown")
        limit_hit = None
        if cause == "memory":
            limit_hit = f"ended at its memory limit of {facts['limit'] / 2**20:.4g} MB"
        elif cause == "cpu_time":
            limit_hit = f"ended at its CPU time limit of {brief(facts['limit'])}"
        return Exit(code, note, bytes(self._answer), limit_hit, self._answer_lacks)
