"""Text for a terminal: colours for statuses, and no control characters from outside."""

import re

import click

COLOURS = {
    **dict.fromkeys(("success", "up", "closed", "serving"), "green"),
    **dict.fromkeys(("failed", "lost", "timeout", "down", "open", "dead", "error"), "red"),
    **dict.fromkeys(("skipped", "paused", "half_open", "draining", "warning"), "yellow"),
    **dict.fromkeys(("running", "queued", "waiting"), "cyan"),
    "killed": "magenta",
}
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """Text from outside cannot drive the terminal: control characters are spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def coloured(word: str) -> str:
    return click.style(word, fg=COLOURS[word]) if word in COLOURS else word
