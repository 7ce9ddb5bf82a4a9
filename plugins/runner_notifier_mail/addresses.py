"""Addresses and other header text. An outside value fills its place and adds nothing."""

import contextlib
import re
from collections.abc import Iterator
from email.headerregistry import Address
from email.utils import getaddresses

from runner.sdk import Json, Outside, encoding, join, pieces, show, typed
from runner.sdk.chat import INVISIBLE

_HOLE = "\ue000"
_ADDRESS = re.compile(r"([\w#$&'*+/=^`{|}~.-]+)(?:@([\w.-]+))?")


def header_text(text: str) -> str:
    """Return text as one line of a header.

    `=?` is broken up, since it would begin an encoded word, which can hold any character.
    """
    line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())
    return encoding.utf8(line.replace("=?", f"={INVISIBLE}?")).decode()


def _entries(written: Json) -> Iterator[str]:
    """Yield each text. A value that is a list gives one for each of its items."""
    for entry in [written] if isinstance(written, str) else written or ():
        if isinstance(items := typed(entry), list):
            yield from (join([Outside(show(item))]) for item in items)
        else:
            yield entry


def read_addresses(written: Json) -> Iterator[Address | ValueError]:
    """Each address of a text or a list, or what is wrong with it."""
    for entry in _entries(written):
        # A secret is the author's choice, and may be a list of addresses.
        parts = [
            one.text if isinstance(one, Outside) and one.is_secret else one for one in pieces(entry)
        ]
        values = iter([part.text.strip() for part in parts if not isinstance(part, str)])
        # Split as the author wrote it, and only then filled in.
        outline = "".join(part if isinstance(part, str) else _HOLE for part in parts)
        outline = outline.replace(";", ",").strip(", ")
        for pair in getaddresses([outline]) if outline else ():
            name, address = (re.sub(_HOLE, lambda _: next(values), text) for text in pair)  # noqa: B023
            if found := _ADDRESS.fullmatch(address):
                with contextlib.suppress(UnicodeError):  # a label that is empty or too long
                    domain = (found[2] or "").encode("idna").decode()
                    yield Address(header_text(name), found[1], domain)
                    continue
            yield ValueError(f"{(address or show(entry))[:100]!r} is not one address")
