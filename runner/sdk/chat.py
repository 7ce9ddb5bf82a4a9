"""Text for chat services: outside values notify nobody, and a long one is cut to fit."""

import re
from bisect import bisect_right
from collections.abc import Callable

from runner.expressions.values import Json, pieces

INVISIBLE = "\u200b"

# @here and its kin, and Slack's <!channel> and <url|label>, which other services read too.
_MENTION = re.compile(r"(?<![^\W_])@|<(?=[!#]|$|[^<>|\n]{1,2000}\|)")
_CUT = "…"


def without_mentions(text: str) -> str:
    """Return text that reads the same, but in which no service finds a mention."""
    return _MENTION.sub(rf"\g<0>{INVISIBLE}", text)


def fit(text: Json, escape: Callable[[str, str], str], longest: int) -> str:
    """Escape the outside values of a text, and cut it to `longest` UTF-16 units.

    Outside values are cut first, so that a link at the end survives.

    `escape` gets each outside value, and the author's text before it.
    """
    parts = [
        (True, part) if isinstance(part, str) else (False, part.text[: longest + 1])
        for part in pieces(text)
    ]

    def render(room: int) -> str:
        rendered, written = [], ""
        for is_authors, part in parts:
            if is_authors:
                written += part
            else:
                part = escape(part if len(part) <= room else part[:room] + _CUT, written)
            rendered.append(part)
        return "".join(rendered)

    if _units(whole := render(longest)) <= longest:
        return whole
    room = bisect_right(range(longest), longest, key=lambda room: _units(render(room))) - 1
    if room >= 0:
        return render(room)
    return _utf16(render(0))[: 2 * longest - 2].decode("utf-16-le", "ignore") + _CUT


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "replace")


def _units(text: str) -> int:
    return len(_utf16(text)) // 2
