"""Sends notifications to any service that Apprise has a URL for."""

import asyncio
import hashlib
import importlib.util
import logging
from concurrent.futures import ThreadPoolExecutor

from runner.sdk import (
    Notice,
    Notifier,
    Parameters,
    UndeliverableError,
    encoding,
    hookimpl,
    is_outside,
    require,
    schema,
)
from runner.sdk.chat import fit, without_mentions

_KINDS = {
    "on_end": "success",
    "on_end_childs": "success",
    "on_recover": "success",
    "on_fail": "failure",
    "on_fail_childs": "failure",
    "on_alert": "failure",
    "on_timeout": "warning",
    "on_retry": "warning",
    "on_missed": "warning",
    "on_overdue": "warning",
    "on_at_risk": "warning",
}
_MAX_MESSAGE_LENGTH = 2**15
_TITLE_MARKUP_LENGTH = 16
"""What Apprise may put around a title that shares the room of the body."""
_TIMEOUT = 50


class AppriseNotifier(Notifier):
    """The `apprise` notifier, which sends to each of its URLs."""

    type = "apprise"
    addressing = ("urls",)
    schema = schema.record(
        {
            "urls": {**schema.secret("One URL or a list."), **schema.texts(), "minItems": 1},
            "title": schema.text("Default: what happened, if there is a message."),
        },
        required=["urls"],
    )

    def __init__(self) -> None:
        logging.getLogger("apprise").propagate = False  # its reasons are reported, and masked
        # Its own threads, so that a slow service takes none that processes need.
        self._threads = ThreadPoolExecutor(16, "apprise")

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if not importlib.util.find_spec("apprise"):
            require("apprise", "apprise")

    async def send(self, notice: Notice) -> None:
        written = notice.parameters["urls"]
        if is_outside(written):
            raise UndeliverableError("a value from outside cannot be part of an Apprise URL")
        urls = map(encoding.connection_url, [written] if isinstance(written, str) else written)
        by_key = {hashlib.sha256(encoding.utf8(url)).hexdigest()[:16]: url for url in urls}

        async def send_to(key: str) -> None:
            await asyncio.get_running_loop().run_in_executor(
                self._threads, _notify, by_key[key], notice
            )
            if len(by_key) > 1:
                await notice.save({key: True})  # if another fails, this one gets no second copy

        sendings = (send_to(key) for key in by_key if key not in notice.state)
        errors = list(filter(None, await asyncio.gather(*sendings, return_exceptions=True)))
        if transient := [error for error in errors if not isinstance(error, UndeliverableError)]:
            raise transient[0]
        if len(errors) == len(by_key):
            raise errors[0]
        notice.faults.extend(map(str, errors))

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _notify(url: str, notice: Notice) -> None:
    apprise, scheme = require("apprise", "apprise"), url.partition("://")[0][:20]
    service = apprise.Apprise()
    if not service.add(url):
        raise UndeliverableError(f"Apprise cannot use the {scheme}:// URL")
    # The message that runner writes begins with the title.
    title = notice.parameters.get("title", notice.title if "message" in notice.parameters else "")
    title, room = _fit(title, _MAX_MESSAGE_LENGTH), _MAX_MESSAGE_LENGTH
    # By default Apprise sends all of it, and the service refuses what is too long.
    for server in service if "overflow=" not in url else ():
        server.overflow_mode = apprise.OverflowMode.TRUNCATE
        shares_room = title and (server.overflow_amalgamate_title or server.title_maxlen <= 0)
        taken = len(title) + _TITLE_MARKUP_LENGTH + server.overflow_buffer if shares_room else 0
        room = min(room, max(server.body_maxlen - taken, server.body_maxlen // 2) or room)
    body = _fit(notice.message_or_title, room)
    kind = _KINDS.get(notice.event, "info")
    result = service.notify(body, title, kind, body_format="text", timeout=_TIMEOUT)
    if not result:
        reasons = "; ".join(entry.message for entry in result.logs())
        raise ConnectionError(f"{scheme}://: {reasons[:300] or result.status.name.lower()}")


def _fit(text: str, longest: int) -> str:
    return fit(text, lambda outside, _: without_mentions(outside), longest)


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [AppriseNotifier]
