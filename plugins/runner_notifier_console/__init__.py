"""Prints notifications on runner's standard output."""

import logging

from runner.sdk import Notice, Notifier, hookimpl, schema

_LEVELS = {"info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_log = logging.getLogger("runner.console")


class ConsoleNotifier(Notifier):
    """The `console` notifier, which logs the message."""

    type = "console"
    schema = schema.record({"mode": schema.text("info, warn or error.", examples=list(_LEVELS))})

    async def send(self, notice: Notice) -> None:
        mode = str(notice.parameters.get("mode", "info")).lower()
        mode = mode if mode in _LEVELS else "info"
        _log.log(_LEVELS[mode], "%s: %s", mode, notice.message, extra={"bare": True})


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [ConsoleNotifier]
