"""Sends notifications to any service that Apprise has a URL for."""

import asyncio
import importlib.util
from concurrent.futures import ThreadPoolExecutor

from runner.sdk import (
    Notice,
    Notifier,
    Parameters,
    UndeliverableError,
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
}
_MAX_MESSAGE_LENGTH = 2**15
"""Apprise cuts it further to suit each service."""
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
        # Its own threads, so that a slow service takes none that processes need.
        self._threads = ThreadPoolExecutor(16, "apprise")
        self._reached: dict[str, set[str]] = {}
        """For a notification that will be tried again, the URLs that need no second copy."""

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if not importlib.util.find_spec("apprise"):
            require("apprise", "apprise")

    async def send(self, notice: Notice) -> None:
        written = notice.parameters["urls"]
        if is_outside(written):
            raise UndeliverableError("a value from outside cannot be part of an Apprise URL")
        reached = self._reached.pop(notice.facts["id"], set())
        urls = [u for u in ([written] if isinstance(written, str) else written) if u not in reached]
        loop = asyncio.get_running_loop()
        sendings = (loop.run_in_executor(self._threads, _notify, url, notice) for url in urls)
        outcomes = dict(
            zip(urls, await asyncio.gather(*sendings, return_exceptions=True), strict=True)
        )
        errors = [error for error in outcomes.values() if error]
        if transient := [error for error in errors if not isinstance(error, UndeliverableError)]:
            self._reached[notice.facts["id"]] = reached | {u for u in urls if not outcomes[u]}
            raise transient[0]
        if errors:
            raise errors[0]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _notify(url: str, notice: Notice) -> None:
    service, scheme = require("apprise", "apprise").Apprise(), url.partition("://")[0][:20]
    if not service.add(url):
        raise UndeliverableError(f"Apprise cannot use the {scheme}:// URL")
    # The message that runner writes begins with the title.
    title = notice.parameters.get("title", notice.title if "message" in notice.parameters else "")
    body, title = (
        fit(text, lambda outside, _: without_mentions(outside), _MAX_MESSAGE_LENGTH)
        for text in (notice.message, title)
    )
    kind = _KINDS.get(notice.event, "info")
    result = service.notify(body, title, kind, body_format="text", timeout=_TIMEOUT)
    if not result:
        reasons = "; ".join(entry.message for entry in result.logs())
        raise ConnectionError(f"{scheme}://: {reasons[:300] or result.status.name.lower()}")


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [AppriseNotifier]
