"""Reading a JSON file or URL, comments and all."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from runner.expressions.data import STRING, parse_json
from runner.expressions.values import Json, to_json
from runner.plan.problems import Problem, Problems
from runner.plan.source.positions import Place, Source
from runner.sdk.plugin import Keys

MAX_FILE_BYTES = 64 * 2**20
_FETCH_TIMEOUT = 30

_UP_TO_COMMENT = re.compile(
    rf'((?:[^"/]++|{STRING})*+)(//[^\n]*+|/\*.*?(?:\*/|\Z)|/|\Z)', re.DOTALL
)
_NOT_NEWLINE = re.compile(r"[^\n]")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")
_HINTS = {
    "Expecting property name": "expected a key in double quotes; is there a comma too many?",
    "Expecting ',' delimiter": "expected a comma or a closing bracket here or on the line before",
    "Expecting value": "expected a value; is there a comma too many, or text without quotes?",
    "Invalid \\escape": "a backslash in a string is written twice",
    "Invalid control character": 'a string cannot hold a line break or a tab; is a " missing?',
}


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def read_source(
    location: str, problems: Problems, credentials: tuple[str, str] | None = None
) -> Source | None:
    """Read and parse a file or URL. None if that fails, which `problems` then explains."""
    name = _URL_CREDENTIALS.sub("", location).partition("?")[0] if is_url(location) else location
    try:
        if is_url(location):
            raw = fetch(location, credentials)
        else:
            with Path(location).open("rb") as file:
                raw = file.read(MAX_FILE_BYTES + 1)
        if len(raw) <= MAX_FILE_BYTES:
            return parse_source(name, raw.decode("utf-8-sig"), problems)
        message = f"larger than {MAX_FILE_BYTES >> 20} MB: split it with chain_path"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problems.add(Problem(name, line, "", "not UTF-8: save the file as UTF-8"))
        return None
    except (OSError, ValueError) as error:
        message = f"cannot read it: {getattr(error, 'strerror', None) or error}"
    problems.add(Problem(name, None, "", message))
    return None


def fetch(url: str, credentials: tuple[str, str] | None = None) -> bytes:
    """GET a URL, up to a byte past `MAX_FILE_BYTES`. Raises `OSError` or `ValueError`."""
    import http.client
    import urllib.parse
    import urllib.request

    parts = urllib.parse.urlsplit(url)
    if parts.username:
        unquote = urllib.parse.unquote
        credentials = unquote(parts.username), unquote(parts.password or "")
    request = urllib.request.Request(_URL_CREDENTIALS.sub("", url, count=1))
    if credentials:
        token = base64.b64encode(":".join(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    try:
        with urllib.request.urlopen(request, timeout=_FETCH_TIMEOUT) as response:
            return bytes(response.read(MAX_FILE_BYTES + 1))
    except http.client.HTTPException as error:
        raise OSError(repr(error)) from error


def parse_source(name: str, text: str, problems: Problems) -> Source | None:
    """Parse JSON that may hold comments. None if that fails, which `problems` then explains."""
    text = re.sub(r"\r\n?", "\n", text)
    if "//" in text or "/*" in text:
        text = _UP_TO_COMMENT.sub(_blank_comment, text)
    repeated: dict[int, tuple[Json, list[str]]] = {}

    def make_object(pairs: list[tuple[str, Json]]) -> Json:
        made = dict(pairs)
        if len(made) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated[id(made)] = made, [key for key in counts if counts[key] > 1]
        return made

    try:
        source = Source(name, parse_json(text, make_object), text)
    except json.JSONDecodeError as error:
        hint = next((m for start, m in _HINTS.items() if error.msg.startswith(start)), error.msg)
        message = (
            f"bad JSON at column {error.colno}: {hint}" if text.strip() else "the file is empty"
        )
        problems.add(Problem(name, error.lineno, "", message))
        return None
    except ValueError as error:
        problems.add(Problem(name, None, "", f"bad JSON: {error}"))
        return None
    for keys, node in _objects(source.data, ()) if repeated else ():
        for key in repeated.get(id(node), (None, []))[1]:
            problems.error(Place(source, keys) / key, f"the key {key!r} is given twice: keep one")
    return source if "\\u" not in text or is_unicode(source, problems) else None


def is_unicode(source: Source, problems: Problems) -> bool:
    """Report half of a surrogate pair, which JSON can spell but no store takes. True if none."""
    try:
        to_json(source.data).encode()
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        problems.add(Problem(source.name, None, "", f"{half} is half of a character: remove it"))
        return False
    return True


def _blank_comment(match: re.Match[str]) -> str:
    return match[0] if len(match[2]) < 2 else match[1] + _NOT_NEWLINE.sub(" ", match[2])


def _objects(node: Json, keys: Keys) -> Iterator[tuple[Keys, Json]]:
    if isinstance(node, dict):
        yield keys, node
        for key, child in node.items():
            yield from _objects(child, (*keys, key))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _objects(child, (*keys, index))
