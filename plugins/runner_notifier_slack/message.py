"""The body of a Slack message."""

import html
import re

from runner.sdk import Json, Notice, show
from runner.sdk.chat import INVISIBLE, fit, without_mentions

_MAX_TEXT_LENGTH = 40000
_MAX_ATTACHMENT_LENGTH = 8000
_MAX_BLOCK_LENGTH = 3000
_MAX_LENGTHS_IN_BLOCKS = {
    ("header", "text"): 150,
    ("section", "fields"): 2000,
    ("image", "title"): 2000,
    ("image", "alt_text"): 2000,
    ("button", "text"): 75,
    ("button", "value"): 2000,
    ("markdown", "text"): 12000,
}
"""By the type of a block or an element, and its key."""
_EMPHASIS = re.compile(r"(?<![^\W_])[*_~](?=\S|$)")
_OPTIONS = {
    "channel": "channel",
    "bot_name": "username",
    "bot_emoji": "icon_emoji",
    "markdown": "mrkdwn",
    "link_names": "link_names",
    "parse": "parse",
}


def compose(notice: Notice) -> dict[str, Json]:
    """Return the payload for a notice.

    A title is the text, with the message attached below it, as Runnerty posts them.
    """
    parameters = notice.parameters
    payload = {name: parameters[key] for key, name in _OPTIONS.items() if key in parameters}
    text = parameters.get("title")
    message = notice.message_or_title
    if "attachments" in parameters:
        payload["attachments"] = _escaped(parameters["attachments"], _MAX_ATTACHMENT_LENGTH)
    elif text or "color" in parameters or ("message" in parameters and "token" in parameters):
        attached = fit(message, _escape, _MAX_ATTACHMENT_LENGTH)
        payload["attachments"] = [{"text": attached, "fallback": attached}]
        if "color" in parameters:
            payload["attachments"][0]["color"] = parameters["color"]
    else:
        text = message
    if text:
        payload["text"] = fit(text, _escape, _MAX_TEXT_LENGTH)
    return payload


def _escape(text: str, written_before: str) -> str:
    # Slack has entities for & < >, and no escape for the rest.
    text = without_mentions(html.escape(text, quote=False)).replace("`", "ˋ")
    if written_before.count("`") % 2:
        return text
    return _EMPHASIS.sub(rf"{INVISIBLE}\g<0>{INVISIBLE}", text)


def _escaped(node: Json, max_length: int, key: str = "") -> Json:
    if isinstance(node, dict):
        kind, limit = show(node.get("type")), {"blocks": _MAX_BLOCK_LENGTH}
        return {
            name: _escaped(
                child, _MAX_LENGTHS_IN_BLOCKS.get((kind, name), limit.get(name, max_length)), name
            )
            for name, child in node.items()
        }
    if isinstance(node, list):
        return [_escaped(child, max_length, key) for child in node]
    is_shown = isinstance(node, str) and not key.endswith(("url", "link", "icon"))
    return fit(node, _escape, max_length) if is_shown else node
