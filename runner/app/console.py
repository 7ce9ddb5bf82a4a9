"""What the daemon prints, as lines for people or as JSON."""

import json
import logging
import os
import sys
import time
from collections.abc import Mapping
from functools import partial

from runner.app.spool import Spool
from runner.app.terminal import coloured, printable
from runner.engine.events import Event
from runner.expressions.secrets import Secrets
from runner.sdk.events import AttemptEvent, RunEvent
from runner.timing.durations import brief
from runner.timing.instants import iso_millis

log = logging.getLogger("runner")

_REPEAT_AFTER = 60.0
_FIELDS = {"chain": "chain", "run_id": "run_id", "process": "process_id"}
"""Each with its attribute on a log record, whose own `process` is a pid."""
_STARTED_HOW = {"manual": "by hand", "forced": "by hand", "dependency": "after another chain"}


class Console(logging.Handler):
    """Prints log records and events, with secrets masked.

    A record may carry `chain`, `run_id` and `process_id`, and the flags `bare` (no level word),
    `once` (no repeats) and `unmasked`.
    """

    def __init__(self, secrets: Secrets, *, as_json: bool, verbose: bool) -> None:
        super().__init__()
        self._secrets = secrets
        self._as_json = as_json
        self._verbose = verbose
        self._coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        self._said_at: dict[str, float] = {}
        self._stamp = 0, ""
        self._spool = Spool(self._loss_line)

    def install(self) -> None:
        logging.basicConfig(
            handlers=[self], level=logging.WARNING, format="%(message)s", force=True
        )
        log.setLevel(logging.DEBUG if self._verbose else logging.INFO)
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)

    def close(self) -> None:
        """`logging` calls this at exit."""
        self._spool.close()
        super().close()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = self.format(record)
        except Exception:
            return self.handleError(record)
        if getattr(record, "once", False) and self._was_just_said(message):
            return None
        fields = {name: vars(record)[key] for name, key in _FIELDS.items() if key in vars(record)}
        level = record.levelname.lower()
        shows_level = record.levelno >= logging.WARNING and not getattr(record, "bare", False)
        if not getattr(record, "unmasked", False):
            message = self._secrets.mask(message)
        word = level if shows_level else ""
        return self._spool.add(partial(self._line, record.created, level, message, fields, word))

    def report(self, event: Event) -> None:
        """Print each start and end of a run, and each attempt that goes wrong."""
        if not isinstance(event, RunEvent | AttemptEvent) or event.status == "queued":
            return
        is_routine = isinstance(event, AttemptEvent) or event.quiet or event.is_child
        if not self._verbose and (
            (is_routine and event.reason is None) or (event.quiet and event.status == "skipped")
        ):
            return
        self._spool.add(partial(self._event_line, time.time(), event))

    def _event_line(self, at: float, event: RunEvent | AttemptEvent) -> str:
        word: str = event.status
        if event.status == "running":
            word, detail = _words_for_start(event)
        else:
            took = "" if event.seconds is None else f"in {brief(event.seconds)}"
            detail = ": ".join(filter(None, (took, event.reason)))
        fields = {
            "chain": event.chain_id,
            "run_id": event.run_id,
            "process": event.process_id if isinstance(event, AttemptEvent) else None,
            "status": event.status,
            "seconds": event.seconds,
        }
        known = {name: value for name, value in fields.items() if value is not None}
        trouble = "error" if event.status == "failed" else "warning"
        return self._line(at, "info" if event.reason is None else trouble, detail, known, word)

    def _loss_line(self, count: int) -> str:
        message = f"{count} line(s) were dropped, as nothing was reading them"
        return self._line(time.time(), "warning", message, {}, "warning")

    def _line(
        self, now: float, level: str, message: str, fields: Mapping[str, object], word: str
    ) -> str:
        if self._as_json:
            text = f"{word} {message}".strip() if "status" in fields else message
            return json.dumps({"time": iso_millis(now), "level": level, "message": text, **fields})
        if self._stamp[0] != int(now):
            self._stamp = int(now), time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
        if word:
            is_label = "status" not in fields or fields["status"] == "skipped"
            word = (coloured(word) if self._coloured else word) + ":" * is_label
        # Indented, so that a line of outside text cannot pass for one of ours.
        message = printable(message).rstrip("\n").replace("\n", "\n    ")
        subject = "/".join(str(fields[name]) for name in ("chain", "process") if name in fields)
        parts = (self._stamp[1], subject, fields.get("run_id"), word, message)
        return " ".join(str(part) for part in parts if part)

    def _was_just_said(self, message: str) -> bool:
        now = time.monotonic()
        self._said_at = {said: at for said, at in self._said_at.items() if now - at < _REPEAT_AFTER}
        if message in self._said_at:
            return True
        self._said_at[message] = now
        return False


def _words_for_start(event: RunEvent | AttemptEvent) -> tuple[str, str]:
    if isinstance(event, AttemptEvent):
        return "started", ""
    if event.is_resume:
        return "resumed", ""
    return "started", _STARTED_HOW.get(event.trigger, f"by {event.trigger}")
