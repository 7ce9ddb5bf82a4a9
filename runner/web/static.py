"""The web UI's files. They hold no data, so they need no token."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from starlette.responses import Response

from runner.servers.errors import RefusalError
from runner.threads import in_thread

_FOLDER = Path(__file__).with_name("ui")
# Not the system's table, by which some machines would serve a module as text/plain.
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".ico": "image/x-icon",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".woff2": "font/woff2",
}


def is_static(segments: Sequence[str]) -> bool:
    return not segments or segments[0] == "ui"


async def static_file(segments: list[str], headers: Mapping[str, str]) -> Response:
    name = "/".join(segments[1:]) or "index.html"
    content = await in_thread(_read, name)
    tag = f'"{hashlib.blake2b(content, digest_size=12).hexdigest()}"'
    caching = {"etag": tag, "cache-control": "no-cache"}
    if tag in headers.get("if-none-match", ""):
        return Response(None, 304, caching)
    return Response(content, 200, caching, _MEDIA_TYPES[Path(name).suffix])


def _read(name: str) -> bytes:
    """Return a file's content. The name is compared with those of the files, never joined."""
    for path in _FOLDER.rglob("*"):
        if path.suffix in _MEDIA_TYPES and path.relative_to(_FOLDER).as_posix() == name:
            return path.read_bytes()
    raise RefusalError(404, "the web UI has no such file")
