"""Outside values and secrets, encoded for their place in a URL, a header or a body."""

import html
import re
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote, unquote

from runner.expressions.data import parse_json
from runner.expressions.values import (
    ExpressionError,
    Json,
    Outside,
    Piece,
    authored,
    pieces,
    show,
    to_json,
)

JSON_TYPE = "application/json"
FORM_TYPE = "application/x-www-form-urlencoded"

_PAST_HOST = re.compile(r"[^/?#]*://[^/?#]+[/?#]")
_IN_AUTHORITY = re.compile(r"[^/?#]*://([^/?#]*)")
_ESCAPE = re.compile(r"%[2-7][0-9A-Fa-f]")
_SEGMENTS = re.compile(r"[\w-]+(/[\w-]+)+")
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]+")
_NOT_IN_COOKIE = re.compile(r'[\s;,"\\]')
_QUOTE_OR_ESCAPE = re.compile(r'\\.?|"', re.DOTALL)
_ARRAY_KEYS = {"brackets": "{key}[]", "indices": "{key}[{index}]", "repeat": "{key}"}


def escape_outside(text: Json, escape: Callable[[str], str]) -> str:
    """The author's pieces as written, the others through `escape`."""
    return "".join(part if isinstance(part, str) else escape(part.text) for part in pieces(text))


def utf8(text: str) -> bytes:
    """Encode text as UTF-8. A lone surrogate from outside becomes its escape, as in JSON."""
    return text.encode(errors="backslashreplace")


def percent(text: str) -> str:
    return quote(text, safe="", errors="replace")


def url(written: str) -> str:
    """Encode a URL so that each outside value stays within one path segment or query value."""
    text, filled_segments = "", set()
    for piece in _with_secrets_placed(written):
        if isinstance(piece, str):
            text += piece
            continue
        if not _PAST_HOST.match(text):
            raise ExpressionError(
                "a value from outside cannot choose a URL's scheme or host: put it after a /,"
                " or in @RAW(...) if you trust it"
            )
        if "?" not in text and "#" not in text:
            filled_segments.add(text.count("/"))
        text += percent(piece.text)
    segments = re.split("[?#]", text)[0].split("/")
    for index in filled_segments:
        # No spelling of these is safe: servers and proxies decode a path before they resolve it.
        segment = unquote(segments[index])
        if segment == "." or ".." in re.split(r"[/\\;]", segment):
            raise ExpressionError(f"a value from outside cannot put {segment!r} in a URL's path")
    return text.strip()


def connection_url(written: str, role: str = "the server") -> str:
    """Encode the secrets in a URL of any scheme. Raises if it holds an outside value."""
    return "".join(map(show, _with_secrets_placed(authored(written, role)))).strip()


def url_advice(written: str) -> str | None:
    """Return a warning if a secret in a URL looks as if it were meant to go in unencoded."""
    for piece, placed in zip(pieces(written), _with_secrets_placed(written), strict=True):
        if isinstance(piece, Outside) and piece.is_secret and placed != piece.text:
            if _ESCAPE.search(piece.text):
                return "a secret in this URL is percent-encoded twice: give it unencoded"
            if _SEGMENTS.fullmatch(piece.text) and written.endswith(f"/{piece.text}"):
                return (
                    "the / of a secret in this path is sent as %2F: make the whole URL the secret"
                )
    return None


def _with_secrets_placed(written: str) -> Iterator[Piece]:
    """The pieces of a URL, with each secret turned into the text that belongs at its place."""
    parts, before = pieces(written), ""
    for index, piece in enumerate(parts):
        if isinstance(piece, Outside) and piece.is_secret:
            after = "".join(part if isinstance(part, str) else "_" for part in parts[index + 1 :])
            piece = _secret_in_url(before, piece.text, after)
        before += piece if isinstance(piece, str) else "_"
        yield piece


def _secret_in_url(before: str, secret: str, after: str) -> str:
    """A secret may be a whole URL, host, `user:password` or query. Anything less is data."""
    if "://" not in before:
        return secret
    if authority := _IN_AUTHORITY.fullmatch(before):
        if not re.match("[^/?#]*@", after):
            return secret
        if not authority[1] and after.startswith("@"):
            return ":".join(map(percent, secret.split(":", 1)))
    elif "?" in before and before[-1] in "?&" and after[:1] in ("", "&"):
        return secret
    return percent(secret)


def query(fields: Mapping[str, Json], array_format: str = "brackets") -> str:
    """Encode fields as a query or a form: `a=1&b[]=2&c[d]=3`. Nulls are left out."""

    def pairs(key: str, value: Json) -> list[tuple[str, Json]]:
        if isinstance(value, dict):
            return [pair for name, one in value.items() for pair in pairs(f"{key}[{name}]", one)]
        if isinstance(value, list) and array_format in _ARRAY_KEYS:
            spell = _ARRAY_KEYS[array_format].format
            return [p for at, one in enumerate(value) for p in pairs(spell(key=key, index=at), one)]
        return [] if value is None else [(key, value)]

    return "&".join(
        f"{percent(name)}={percent(show(leaf))}"
        for key, value in fields.items()
        for name, leaf in pairs(key, value)
    )


def headers(written: Mapping[str, Json]) -> dict[str, str]:
    """Encode headers, named in lower case. Line breaks become spaces (RFC 9110, section 5.5)."""
    encoded = {}
    for key, value in written.items():
        name = authored(key, "a header's name").lower()
        if value is None:
            continue
        if name in ("host", "content-length", "transfer-encoding"):
            value = authored(value, f"the {key} header")
        elif name == "cookie" and not _is_one_secret(value):
            value = escape_outside(value, _cookie_value)
        encoded[name] = utf8(_CONTROLS.sub(" ", show(value)).strip()).decode()
    return encoded


def _is_one_secret(value: Json) -> bool:
    return [isinstance(part, Outside) and part.is_secret for part in pieces(value)] == [True]


def _cookie_value(text: str) -> str:
    return _NOT_IN_COOKIE.sub(lambda found: percent(found[0]), text.strip())


def body(data: Json, content_type: str | None) -> tuple[bytes, str]:
    """A request's body and its type. Without a type, what looks like JSON is JSON."""
    if not isinstance(data, str):
        is_form = isinstance(data, dict) and FORM_TYPE in (content_type or "").lower()
        return utf8(query(data) if is_form else to_json(data)), content_type or JSON_TYPE
    opening, *rest = pieces(data)
    is_whole_body = isinstance(opening, Outside) and not rest
    if _is_one_secret(data):
        data = opening = show(data)
    elif isinstance(opening, Outside) and is_whole_body:
        data = opening = _whole_body(opening, content_type or "")
    if content_type is None:
        is_json = isinstance(opening, str) and opening.lstrip().startswith(("{", "["))
        content_type = JSON_TYPE if is_json else FORM_TYPE
    kind = "" if is_whole_body else content_type.partition(";")[0].lower()
    if "json" in kind:
        data = json_text(data)
    elif FORM_TYPE in kind:
        data = escape_outside(data, percent)
    elif "xml" in kind or "html" in kind:
        data = escape_outside(data, html.escape)
    return utf8(data), content_type


def _whole_body(piece: Outside, content_type: str) -> str:
    if "json" in content_type.lower():
        return _json_value(piece)
    return to_json(piece.value) if isinstance(piece.value, list) else piece.text


def json_text(written: str) -> str:
    """Encode JSON that the author wrote as text.

    Each outside value becomes part of a string, or one whole value.
    """
    parts, in_string, after_backslash = [], False, False
    for piece in pieces(written):
        if isinstance(piece, str):
            for found in _QUOTE_OR_ESCAPE.findall(piece):
                in_string ^= found == '"'
                after_backslash = found == "\\"
            parts.append(piece)
        elif after_backslash:
            raise ExpressionError("a value from outside cannot follow a backslash in JSON")
        else:
            parts.append(to_json(piece.verbatim)[1:-1] if in_string else _json_value(piece))
    return "".join(parts)


def _json_value(piece: Outside) -> str:
    """Return an outside value as JSON.

    Text that is one JSON value, as a process's data output is, stands for that value.
    """
    if isinstance(piece.value, str):
        try:
            parse_json(piece.value)
        except ValueError:
            pass
        else:
            return piece.value
    return to_json(piece.value)
