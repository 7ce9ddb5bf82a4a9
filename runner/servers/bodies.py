"""Reading and parsing what a request carries, within limits."""

import codecs
import contextlib
import re
import zlib
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl

from starlette.types import Receive

from runner.expressions.data import parse_json
from runner.expressions.values import Json
from runner.servers.errors import RefusalError
from runner.threads import in_thread

_MAX_FIELDS = 10_000
_MAX_GZIP_MEMBERS = 1000
_ENCODINGS = ("gzip", "x-gzip", "deflate")
_CHARSET = re.compile(r"""; *charset *= *["']?([^"';\s]+)""", re.IGNORECASE)
_OBJECT_START = re.compile(r'\s*\{\s*"')
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
"""Python's own codecs. The first two take quadratic time."""
_UTF_8 = "utf-8-sig"


def _too_large(limit: int) -> RefusalError:
    return RefusalError(413, f"the body is larger than {limit} bytes (limit_req)")


async def read_body(receive: Receive, headers: Mapping[str, str], limit: int) -> bytes:
    if int(headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "the connection closed before the body was complete")
        body += message.get("body", b"")
        if len(body) > limit:
            raise _too_large(limit)
        if not message.get("more_body"):
            return bytes(body)


def inflate(body: bytes, headers: Mapping[str, str], limit: int) -> bytes:
    """Undo the `Content-Encoding`. Zipped files that were joined end to end make one body."""
    encoding = headers.get("content-encoding", "").lower()
    if encoding in ("", "identity") or not body:
        return body
    if encoding not in _ENCODINGS:
        raise RefusalError(415, "the Content-Encoding must be gzip or deflate")
    inflated = bytearray()
    with contextlib.suppress(zlib.error):
        for _ in range(_MAX_GZIP_MEMBERS):
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or deflate, by its header
            inflated += inflater.decompress(body, limit + 1 - len(inflated))
            if len(inflated) > limit:
                raise _too_large(limit)
            if not inflater.eof:
                break
            if not (body := inflater.unused_data.lstrip(b"\0")):
                return bytes(inflated)
        else:
            raise RefusalError(413, f"the body has more than {_MAX_GZIP_MEMBERS} gzip members")
    raise RefusalError(400, "the body is not complete gzip or deflate data")


def as_text(body: bytes, content_type: str) -> str:
    """Decode a body by its declared charset, or else as UTF-8 with any other bytes kept."""
    charset = _charset(content_type)
    if charset == _UTF_8 or content_type.lower().startswith("multipart/"):
        return body.decode(errors="surrogateescape")
    return _decode(body, charset, "body")


async def parse_body(body: bytes, content_type: str) -> Json:
    """Parse a form, or JSON however it is labelled. Returns None for any other body."""
    media_type = content_type.partition(";")[0].strip().lower()
    if not body.strip():
        return None
    if media_type == "multipart/form-data":
        return await in_thread(_parse_multipart, body, content_type)
    charset, is_form = _charset(content_type), media_type == "application/x-www-form-urlencoded"
    text = body.decode(charset, "replace")
    first = text.lstrip()[:1]
    # `curl -d '{...}'` labels JSON as a form, and other clients do not label it at all.
    must_be_json = _is_json(media_type) or (first == "{" and (is_form or not media_type))
    if must_be_json or first in ("{", "["):
        try:
            data = parse_json(text)
        except ValueError as error:
            if must_be_json or (media_type == "text/plain" and _is_broken_object(text, error)):
                raise RefusalError(400, f"the body is not valid JSON: {error}") from None
        else:
            if "\N{REPLACEMENT CHARACTER}" in text:
                _decode(body, charset, "body")
            return data
    return _with_payload(parse_fields(body, "form", charset)) if is_form else None


def parse_fields(encoded: bytes, what: str, charset: str = _UTF_8) -> dict[str, Json]:
    try:
        fields = parse_qsl(
            encoded.decode(charset),
            keep_blank_values=True,
            encoding=charset,
            errors="strict",
            max_num_fields=_MAX_FIELDS,
        )
    except UnicodeError:
        raise _not_in(charset, what) from None
    except ValueError:
        raise RefusalError(400, f"the {what} has more than {_MAX_FIELDS} fields") from None
    return _grouped(fields)


def _parse_multipart(body: bytes, content_type: str) -> dict[str, Json]:
    from runner.servers import multipart

    fields, labelled_json = [], []
    try:
        for part in multipart.split(body, content_type, _MAX_FIELDS):
            name, label = part.name, part.content_type
            charset = _charset(f"{label}; {content_type}")  # the part's own comes first
            fields.append((name, _decode(part.data, charset, f"field {name[:100]!r}")))
            if _is_json(label.partition(";")[0].strip().lower()):
                labelled_json.append(name)
    except ValueError as error:
        raise RefusalError(400, f"the form cannot be read: {error}") from None
    return _with_payload(_grouped(fields), *labelled_json)


def _with_payload(fields: dict[str, Json], *labelled_json: str) -> dict[str, Json]:
    """Add the keys of the JSON object that a form only wraps, as GitHub's and Slack's do.

    JSON in any other field adds no names, as it may be what some user of the sender has typed.
    """
    wrapped: dict[str, Json] = {}
    for name in fields if len(fields) == 1 else dict.fromkeys(("payload", *labelled_json)):
        if isinstance(text := fields.get(name), str) and text.lstrip().startswith("{"):
            with contextlib.suppress(ValueError):
                wrapped |= parse_json(text)
    return wrapped | fields


def _is_broken_object(text: str, error: ValueError) -> bool:
    """Whether text that is not JSON was meant as one object, and is not a line for each."""
    return _OBJECT_START.match(text) is not None and not str(error).startswith("Extra data")


def _is_json(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))


def _charset(content_type: str) -> str:
    declared = _CHARSET.search(content_type)
    if declared is None or declared[1].lower() == "binary":  # as `file --mime` labels data
        return _UTF_8
    with contextlib.suppress(LookupError, ValueError):
        if (name := codecs.lookup(declared[1]).name) not in _NOT_CHARSETS:
            "".encode(name)  # which refuses codecs such as base64
            return _UTF_8 if name == "utf-8" else name
    raise RefusalError(415, f"the charset {declared[1][:40]!r} is not known")


def _decode(data: bytes | bytearray, charset: str, what: str) -> str:
    try:
        return data.decode(charset)
    except UnicodeError:
        raise _not_in(charset, what) from None


def _not_in(charset: str, what: str) -> RefusalError:
    name = "UTF-8" if charset == _UTF_8 else charset
    return RefusalError(400, f"the {what} is not {name}: name its charset in the Content-Type")


def _grouped(fields: Iterable[tuple[str, str]]) -> dict[str, Json]:
    """Return fields by name. One that is repeated becomes a list."""
    grouped: dict[str, list[str]] = {}
    for name, value in fields:
        grouped.setdefault(name, []).append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in grouped.items()}
