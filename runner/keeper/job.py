"""A job: one command that the keeper holds, from the request until a node has recorded its end."""

import math
import os
import selectors
import signal
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from runner.keeper.frames import Kind
from runner.keeper.loop import Loop
from runner.keeper.masking import Masker
from runner.keeper.memory import peak_of
from runner.keeper.process_tree import KILL_AFTER, ProcessTree
from runner.keeper.shell_line import BEGUN, BEGUN_ON
from runner.keeper.spare_shells import Spare
from runner.keeper.spawn import SHORTAGES, Program, StartError, close_all, open_pipes
from runner.keeper.spool import MAX_FRAME_BYTES, Transcript

MAX_LOG_BYTES = 100 * 2**20
_MIN_KEPT_BYTES = 17 * 2**20
"""Of each stream, even if the log is full. It is more than a value can hold."""
_WATCH_AFTER = 0.01
"""Until then its pipes hold its output, so a short command wakes the keeper once, by its exit."""
_GATHER_SECONDS = 0.05
"""Output waits this long for more, so a short command costs the node one message."""
_LINGER_SECONDS = 1.0
"""How long a process left in the background may keep the job open by holding its output."""
_SURVEY_EVERY = 0.1
_KINDS = Kind.STDOUT, Kind.STDERR, Kind.ANSWER
"""Of descriptors 1, 2 and 3."""


class Job:
    """A command's processes and pipes, and the transcript of what they did."""

    # Most of these never change for a short command, and a default costs it nothing.
    pid: int | None = None
    """While its first process lives."""
    program: Program | None = None
    """Until it is known to have begun."""
    owner = ""
    """Whose turn it waits for."""
    may_use_shell = False
    fork_server: Sequence[str] = ()
    """The command line of a server that it may be forked from."""
    forked_at = 0.0
    """When its server made its process, which may be minutes before the job."""
    has_ended = is_attached = is_released = False
    due = math.inf
    """When it next needs `tick`."""
    survey_at = math.inf
    """When it needs its tree surveyed: to check a limit, or because it is being stopped."""
    _unconfirmed: int | None = None
    """The pipe on which a spare shell has yet to send `BEGUN`."""
    _input: memoryview | None = None
    _input_pipe: int | None = None
    _is_watched = _is_feeding = False
    _watch_at = _deadline = _cutoff = _linger_until = _seal_at = math.inf
    _kill_at: float | None = None
    _exited_at: float | None = None
    _code: int | None = None
    _cause: str | None = None
    _cpu_time, _peak_memory, _own_size = 0.0, 0, 0
    _open_kind, _open_at = Kind.STDOUT, 0.0
    _masker = Masker(frozenset())

    def __init__(
        self,
        number: int,
        marker: str,
        transcript: Transcript,
        loop: Loop,
        on_news: Callable[["Job"], None],
    ) -> None:
        self.number, self.transcript = number, transcript
        self.tree = ProcessTree(marker)
        self._loop = loop
        self._on_news = on_news
        self._request: dict[str, Any] = {}
        self._passed: dict[int, int] = {}
        self._outputs: dict[int, Kind] = {}
        self._open = bytearray()
        """Output of one kind that is not in the transcript yet."""
        self._withheld: dict[Kind, bytes] = {}
        self._sizes = dict.fromkeys(_KINDS, 0)

    # Starting

    def prepare(
        self,
        request: dict[str, Any],
        inherited: dict[bytes, bytes],
        masker: Masker,
        stdin: bytes | None,
        passed: dict[int, int],
    ) -> None:
        """Take a START request. `passed` maps descriptors of the program to those received."""
        own = {os.fsencode(name): os.fsencode(text) for name, text in request.pop("env").items()}
        inherited, get = inherited if request["inherits"] else {}, request.get
        self.program = Program(
            request.pop("argv"), inherited, own, get("cwd"), get("user"), get("nice")
        )
        self.owner = get("owner", "")
        self.may_use_shell = stdin is None and not passed and "has_answer" not in request
        if stdin is not None and "has_answer" in request and not passed:
            self.fork_server = get("fork_server", ())
        self._request, self._masker, self._passed = request, masker, passed
        if stdin is not None:
            self._input = memoryview(stdin)
        if "cutoff" in request:  # unlike its timeout, this counts while it waits to start
            self._deadline = self._cutoff = time.monotonic() + request["cutoff"]
            self._schedule()

    def refuse(self, reason: str) -> None:
        """End it without starting it."""
        self._end(reason)

    def start(self, program: Program) -> bool:
        """Start it the plain way, or end the job with the reason. False means: try again later."""
        ours: dict[int, int] = {}
        its: dict[int, int] = {}
        try:
            ours, its = self.open_pipes()
            self._own_size = self._loop.own_size.before_spawn()
            pid = program.spawn({0: self._loop.empty_input, **its, **self._passed})
        except Exception as error:  # no request may end the keeper, and with it the other jobs
            close_all(ours)
            if isinstance(error, OSError) and error.errno in SHORTAGES:
                return False
            self._end(str(error) if isinstance(error, StartError) else f"cannot start: {error!r}")
            return True
        finally:
            close_all(its)
        self._drop_program()
        self.follow(ours)
        self.runs_as(pid)
        return True

    def start_in(self, spare: Spare, line: bytes) -> None:
        """Start it in a shell that is waiting."""
        spare.send(line)
        self._own_size, self._unconfirmed = spare.own_size, spare.pipes.pop(BEGUN_ON)
        os.set_blocking(self._unconfirmed, False)
        self._loop.pipe_count += 1
        self.may_use_shell = False
        self.follow(spare.pipes)
        self.runs_as(spare.pid)

    def open_pipes(self) -> tuple[dict[int, int], dict[int, int]]:
        numbers = (1, 2, 3) if self._request.get("has_answer") else (1, 2)
        return open_pipes(numbers if self._input is None else (0, *numbers))

    def follow(self, pipes: dict[int, int]) -> None:
        """Take our ends of its pipes, and start its clock."""
        self._loop.pipe_count += len(pipes)
        for number, pipe in pipes.items():
            os.set_blocking(pipe, False)
            if number:
                self._outputs[pipe] = _KINDS[number - 1]
            else:
                self._input_pipe = pipe
        self._deadline = min(
            time.monotonic() + self._request.get("timeout", math.inf), self._deadline
        )
        self._schedule()

    def runs_as(self, pid: int) -> None:
        """Take its process, and give that its input."""
        self.pid = pid
        self.tree.groups.add(pid)
        self._feed()
        if self._input_pipe is not None:
            self._is_feeding = True
            self._loop.selector.register(self._input_pipe, selectors.EVENT_WRITE, self._feed)
        now = time.monotonic()
        self._watch_at = now + _WATCH_AFTER
        if self.has_limits:
            self.survey_at = now + _SURVEY_EVERY
        self._schedule()

    def forked_as(self, pid: int, started_at: float) -> None:
        """Take the process that a fork server has made for it."""
        self.forked_at = started_at
        self._drop_program()
        self.runs_as(pid)

    def remark(self, text: str) -> None:
        """Add a line of runner's own to its log."""
        self._gather(Kind.STDERR, f"[runner: {text}]\n".encode())
        self.fork_server = ()

    def _has_begun(self) -> bool:
        """False while a spare shell has not said that it runs the script."""
        if self._unconfirmed is not None:
            try:
                if not os.read(self._unconfirmed, len(BEGUN)):
                    return False
            except BlockingIOError:
                return False
            self._drop_program()
        return True

    def _close_unconfirmed(self) -> None:
        if self._unconfirmed is not None:
            self._loop.close(self._unconfirmed, is_watched=False)
            self._unconfirmed = None

    def take_back(self) -> None:
        """Undo a warm start that has run nothing. It waits to start again, unless it is stopped."""
        for pipe in self._outputs:
            self._loop.close(pipe, is_watched=False)
        self._outputs.clear()
        if self._input_pipe is not None:
            self._loop.close(self._input_pipe, is_watched=False)
        self._close_unconfirmed()
        self.pid = self._input_pipe = None
        self._watch_at = self.survey_at = math.inf
        self.tree.groups.clear()
        if self._cause is not None:
            self._end()

    def _drop_program(self) -> None:
        self.program = None
        self._close_unconfirmed()
        close_all(self._passed)

    def _schedule(self) -> None:
        self.due = min(
            self._watch_at, self._seal_at, self._deadline, self._linger_until, self.survey_at
        )
        self._loop.wake_by(self.due)

    # Input and output

    def _feed(self) -> None:
        if self._input_pipe is None or self._input is None:
            return
        try:
            self._input = self._input[os.write(self._input_pipe, self._input) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input = None
        if not self._input:
            self._close_input()

    def _close_input(self) -> None:
        if self._input_pipe is not None:
            self._loop.close(self._input_pipe, is_watched=self._is_feeding)
        self._input = self._input_pipe = None

    def _watch(self) -> None:
        self._watch_at = math.inf
        if not self._is_watched:
            self._is_watched = True
            for pipe in self._outputs:
                self._loop.selector.register(pipe, selectors.EVENT_READ, partial(self._read, pipe))

    def _read_rest(self) -> None:
        for pipe in list(self._outputs):
            for _ in range(16):  # what a pipe can hold, as a service may write without end
                if not self._read(pipe):
                    break
        self._watch()

    def _read(self, pipe: int) -> bool:
        """Read from one of the outputs. Returns whether it may have more."""
        if (kind := self._outputs.get(pipe)) is None:
            return False
        try:
            data = os.read(pipe, MAX_FRAME_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._loop.close(pipe, is_watched=self._is_watched)
            del self._outputs[pipe]
            if self._linger_until < math.inf and not self._outputs:
                self._end()
        # After the end it reads into nothing: a closed pipe would kill a service that was started.
        elif not (self.has_ended or self.is_released or self._is_full(kind)):
            self._gather(kind, data)
        return bool(data)

    def _is_full(self, kind: Kind) -> bool:
        return self._sizes[kind] > _MIN_KEPT_BYTES and sum(self._sizes.values()) > MAX_LOG_BYTES

    def _gather(self, kind: Kind, data: bytes) -> None:
        if self._open and kind != self._open_kind:
            self._seal()
        if not self._open:
            self._open_kind, self._open_at = kind, time.time()
            if self._is_watched and self._seal_at == math.inf:
                self._seal_at = time.monotonic() + _GATHER_SECONDS
                self._schedule()
        self._open += data
        if len(self._open) >= MAX_FRAME_BYTES // 2:
            self._seal()
            self._on_news(self)

    def _seal(self) -> None:
        kind = self._open_kind
        raw = self._withheld.get(kind, b"") + self._open
        self._open.clear()
        masked, self._withheld[kind] = self._masker.mask_stream(raw)
        self._add_output(kind, masked, raw[: len(raw) - len(self._withheld[kind])])

    def _add_output(self, kind: Kind, masked: bytes, raw: bytes) -> None:
        is_needed = masked != raw and self._sizes[kind] <= _MIN_KEPT_BYTES
        self._sizes[kind] += len(masked)
        self.transcript.add_output(kind, self._open_at, masked, raw if is_needed else None)

    # Time and limits

    def tick(self, now: float) -> None:
        """Do what is due. Exits are reaped first, so a keeper that was held up is fair."""
        if now >= self._watch_at:
            self._watch_at = now + _WATCH_AFTER
            if self._has_begun():
                self._watch()
        if now >= self._seal_at:
            self._seal_at = math.inf
            self._seal()
            self._on_news(self)
        if now >= self._deadline:
            self.stop("timeout" if self._deadline < self._cutoff else "cutoff")
        if now >= self._linger_until:
            self._end()
        self._schedule()

    @property
    def is_stopping(self) -> bool:
        return self._cause is not None

    def surveyed(self, now: float) -> None:
        """Check its limits, or go on stopping it. For that, its tree has just been surveyed."""
        if self._cause is None:
            self._check_limits()
            self.survey_at = now + _SURVEY_EVERY
        if self._cause is not None:
            self._go_on_stopping(now)
        self._schedule()

    @property
    def has_limits(self) -> bool:
        return "memory" in self._request or "cpu_time" in self._request

    def would_end(self, tree: ProcessTree) -> bool:
        """Whether these processes would be past its limits, if they were its own."""
        memory, cpu_time = (self._request.get(key, math.inf) for key in ("memory", "cpu_time"))
        return bool(tree.memory(splits_shared=False) > memory or tree.cpu_time() > cpu_time)

    def _check_limits(self) -> None:
        max_memory = self._request.get("memory", math.inf)
        if self.tree.memory(splits_shared=False) > max_memory:
            self._peak_memory = max(self._peak_memory, self.tree.memory(splits_shared=True))
        self._cpu_time = max(self._cpu_time, self.tree.cpu_time())
        if self._peak_memory > max_memory:
            self.stop("memory")
            self._kill_at = time.monotonic()  # with time to clean up, it could fill the machine
        elif self._cpu_time > self._request.get("cpu_time", math.inf):
            self.stop("cpu_time")

    # Ending

    def stop(self, cause: str) -> None:
        """End all its processes, and then the job. The first cause stands."""
        if not self.has_ended and self._cause is None:
            self._cause, self._deadline, self._linger_until = cause, math.inf, math.inf
            if self.program and self.pid is None:
                if self._outputs:  # it has asked a fork server
                    self.remark("nothing was called: Python was still starting, or preloading")
                self.take_back()
            else:
                self.survey_at = 0
                self._schedule()

    def lose(self) -> None:
        """End it as lost: the process that would have reported its exit has died."""
        self.pid = None
        self.stop("lost")

    def _go_on_stopping(self, now: float) -> None:
        if not self.tree.groups and self.pid is None:
            return self._end()
        if self._kill_at is None:
            self._kill_at = now + KILL_AFTER
            self.tree.signal(signal.SIGTERM)
        elif now >= self._kill_at + KILL_AFTER:  # stuck in the kernel, or another user's
            return self._end()
        elif now >= self._kill_at:
            self.tree.signal(signal.SIGKILL)
        self.survey_at = now + _SURVEY_EVERY
        return None

    def exited(self, status: int, cpu_time: float, max_rss: int) -> None:
        if not self.has_ended and not self._has_begun():
            self.take_back()
            return
        self.pid, self._deadline, self._exited_at = None, math.inf, time.time()
        self._code = os.waitstatus_to_exitcode(status)
        self._cpu_time = max(self._cpu_time, cpu_time)
        self._peak_memory = max(self._peak_memory, peak_of(max_rss, self._own_size))
        if self.has_ended:
            return
        self._read_rest()
        if self._cause is not None:
            self.survey_at = 0
            self._schedule()
        elif self._outputs:
            self.survey_at, self._linger_until = math.inf, time.monotonic() + _LINGER_SECONDS
            self._schedule()
        else:
            self._end()

    def _end(self, error: str | None = None) -> None:
        self._linger_until = self.survey_at = math.inf
        if self._outputs:
            self._read_rest()
        self._drop_program()
        self._close_input()
        if self._open:
            self._seal()
        for kind, rest in self._withheld.items():
            if rest:
                self._add_output(kind, self._masker.mask(rest), rest)
        self.has_ended = True
        facts = {"code": self._code, "cpu_time": self._cpu_time, "peak_memory": self._peak_memory}
        self.transcript.add_exit(self._exited_at or time.time(), facts | self._why(error))
        self._on_news(self)

    def _why(self, error: str | None) -> dict[str, Any]:
        """The facts about an end that was not the program's own."""
        if error:
            return {"error": self._masker.mask(os.fsencode(error)).decode(errors="replace")[:1000]}
        return (
            {"cause": self._cause, "limit": self._request.get(self._cause)} if self._cause else {}
        )
