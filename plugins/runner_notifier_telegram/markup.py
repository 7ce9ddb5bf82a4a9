"""A message's text in each of Telegram's parse modes."""

import html
import re

from runner.sdk.chat import fit, without_mentions

_MAX_MESSAGE_LENGTH = 4096
_RESERVED = re.compile(r"[_*\[\]()~`>#+\-=|{}.!\\]")
_MARKDOWN = re.compile(
    r"""
    (?P<kept> \\. | ```(?:\\.|[^\\`])*``` | `(?:\\.|[^\\`])*` | ^(?:\*\*)?> | \|\| )
    | (?P<open> !(?=\[[^\]]*\]\(tg:)\[ | \[ )
      (?P<label> (?:\\.|[^\\\[\]])* ) (?P<target> \]\( (?:\\.|[^\\)])* \) )
    | \*\*\*  # a masked secret
    | (?<=[^\W_]) _+ (?=[^\W_])
    | [\[\]()>\#+\-=|{}.!`]
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def text_in(parse_mode: str | None, message: str) -> str:
    """Return a message, cut to fit, in which outside values are text and no markup."""
    if parse_mode == "MarkdownV2":
        escaped = fit(message, lambda text, _: _escape(without_mentions(text)), _MAX_MESSAGE_LENGTH)
        return _mended(escaped)
    escape = html.escape if parse_mode == "HTML" else str
    return fit(message, lambda text, _: escape(without_mentions(text)), _MAX_MESSAGE_LENGTH)


def _escape(text: str) -> str:
    return _RESERVED.sub(r"\\\g<0>", text)


def _mended(markdown: str) -> str:
    """Escape each reserved character that is no markup, as in a date, a link or `NIGHTLY_DUMP`.

    Telegram refuses a whole message for one of them.
    """

    def mend(found: re.Match[str]) -> str:
        if found["open"]:
            return found["open"] + _mended(found["label"]) + found["target"]
        return found["kept"] or _escape(found[0])

    return _MARKDOWN.sub(mend, markdown)
