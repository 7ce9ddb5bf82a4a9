"""Turning a message into the values of a run, and saving its attachments."""

import mimetypes
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email import policy
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage
from email.parser import BytesParser
from email.utils import getaddresses
from pathlib import Path
from typing import Any

from runner.sdk import Json
from runner.sdk.helpers.atomic import atomic_write

_MAX_TEXT_LENGTH = 2**20
_MAX_ATTACHMENTS = 1000
_MAX_NAME_BYTES = 200
_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


_HEADERS = HeaderRegistry()


def _header(name: str, value: str) -> Any:
    """Parse MIME's own headers, and only decode the others, whose parsers raise on junk."""
    if not name.lower().startswith("content-"):
        return _HEADERS("subject", value)
    try:
        return _HEADERS(name, value)
    except IndexError:  # for a parameter that is cut short, such as `name*`
        return _HEADERS(name, value.partition(";")[0])


_POLICY = policy.default.clone(header_factory=_header)


def unpack(content: bytes, folder: Path, arrived_at: float) -> dict[str, Json]:
    """Return a message's values. Its attachments go into `folder`, if it has any. It blocks."""
    message = BytesParser(EmailMessage, policy=_POLICY).parsebytes(content)
    headers: dict[str, str] = {}
    for name, value in message.items():
        headers.setdefault(name.lower(), str(value))  # the receiving server's are on top
    text, html = (message.get_body((kind,)) for kind in ("plain", "html"))
    parts = [part for part in _leaves(message) if _is_attachment(part, (text, html))]
    if len(parts) > _MAX_ATTACHMENTS:
        raise ValueError(f"{headers.get('subject')!r} has over {_MAX_ATTACHMENTS} attachments")
    attachments = list(_save(parts, folder))
    sender_name, sender = next(iter(_addresses(message, "from")), ("", ""))
    return {
        "from": sender,
        "from_name": str(_header("name", sender_name)),
        "to": [address for _, address in _addresses(message, "to")],
        "cc": [address for _, address in _addresses(message, "cc")],
        "subject": headers.get("subject", ""),
        "date": datetime.fromtimestamp(arrived_at, UTC).isoformat(),
        "message_id": headers.get("message-id", "").strip(),
        "headers": headers,
        "text": _text(text),
        "html": _text(html),
        "attachments": attachments,
        "file_name": attachments[0]["path"] if attachments else None,
    }


def _addresses(message: EmailMessage, header: str) -> list[tuple[str, str]]:
    """Split before decoding, so that an encoded name cannot pass for an address."""
    written = [
        " ".join(value.encode(errors="surrogateescape").decode(errors="replace").split())
        for name, value in message.raw_items()
        if name.lower() == header
    ]
    return [(name, address.lower()) for name, address in getaddresses(written) if address]


def _leaves(part: Any) -> Iterator[Any]:
    """Yield the parts that hold content. A forwarded message is one."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for child in part.iter_parts():
            yield from _leaves(child)
    else:
        yield part


def _is_attachment(part: Any, bodies: tuple[object, ...]) -> bool:
    """A picture that the HTML shows, such as a logo, is none. Nor is a signature."""
    if part.is_attachment():
        return not part.get_content_subtype().endswith(("pkcs7-signature", "pgp-signature"))
    if part.get_content_maintype() == "text":
        return part.get_filename() is not None
    is_shown = part.get_content_maintype() == "image" and "content-id" in part and bodies[1]
    return not is_shown and part.get_content_maintype() != "multipart"


def _text(part: Any) -> str:
    if part is None:
        return ""
    content = part.get_payload(decode=True)
    try:
        text: str = content.decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):  # such as the charset `unknown-8bit`
        text = content.decode(errors="replace")
    return text.replace("\r\n", "\n")[:_MAX_TEXT_LENGTH]


def _save(parts: list[Any], folder: Path) -> Iterator[Json]:
    taken: set[str] = set()
    for part in parts:
        name = _file_name(part, taken)
        is_message = part.is_multipart()
        content = (
            b"".join(map(bytes, part.get_payload()))
            if is_message
            else part.get_payload(decode=True)
        )
        with atomic_write(folder / name, fsync=True, tag="attachment") as temporary:
            temporary.write_bytes(content)
        yield {
            "path": str(folder / name),
            "name": name,
            "type": part.get_content_type(),
            "size": len(content),
        }


def _file_name(part: Any, taken: set[str]) -> str:
    """Return a name that stays in its folder, is not hidden, and is not that of another part."""
    written = re.split(r"[/\\]", _NOT_IN_A_NAME.sub("", part.get_filename("")))[-1].strip(". ")
    usual = "attachment" + (mimetypes.guess_extension(part.get_content_type()) or "")
    stem, suffix = (
        one.encode()[:size].decode(errors="ignore")
        for one, size in zip(os.path.splitext(written or usual), (_MAX_NAME_BYTES, 20), strict=True)
    )
    name, number = stem + suffix, 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem}-{number}{suffix}"
    taken.add(name.casefold())
    return name
