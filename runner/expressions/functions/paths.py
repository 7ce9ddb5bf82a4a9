"""Paths and URLs, taken apart as Node does."""

import posixpath
import re
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from runner.expressions.function import function
from runner.expressions.values import (
    Json,
    Outside,
    Value,
    authors_folder,
    folders_of,
    is_data,
    is_outside,
    join,
    show,
)

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_BEFORE_QUERY = re.compile(r"[^?#]*")
_KEPT_IN_URLS = "!$%&'()*+,/:;=?@[\\]^|#"


def _pick(parts: Mapping[str, str], part: Json) -> str:
    try:
        return parts[show(part).lower()]
    except KeyError:
        raise ValueError(f"the part must be one of {', '.join(parts)}") from None


@function("PATHPARSE")
def path_part(path: Json, part: Json) -> str:
    text = show(path)
    root = "/" if text.startswith("/") else ""
    folder, _, base = text.rstrip("/").rpartition("/")
    name, extension = posixpath.splitext(base)
    return _pick(
        {"root": root, "dir": folder or root, "base": base, "name": name, "ext": extension}, part
    )


def _normal(path: str) -> str:
    normal = posixpath.normpath(path)
    normal = normal[1:] if normal.startswith("//") else normal
    return f"{normal}/" if path.endswith("/") and normal != "/" else normal


def _normalize(path: Value) -> Value:
    """Normalize a path, and keep its marks.

    Outside data is resolved apart from the author's folder, so its `..` cannot erase that.
    """
    if not is_data(path):
        return _normal(show(path))
    if _normal(show(path)) == show(path):
        return path
    if not is_outside(path):
        return Outside(_normal(show(path)), is_secret=True)
    written = authors_folder(path)
    if not written:
        return Outside(_normal(show(path)), folders=folders_of(path))
    folder = "" if _normal(written) == "./" else _normalize(written)
    rest = show(path)[len(written) :]
    if _normal(rest) == rest and not rest.startswith("/"):
        return join((folder, path[len(written) :]))
    return join((folder, Outside(_normal(rest.lstrip("/")))))


@function("PATHNORMALIZE", keeps_marks=True)
def normalize_path(path: Value) -> Value:
    return _normalize(path)


@function("PATHJOIN", keeps_marks=True)
def join_paths(*paths: Value) -> Value:
    return _normalize(join([part for path in paths if show(path) for part in ("/", path)][1:]))


def _encode(text: str) -> str:
    return quote(text, safe=_KEPT_IN_URLS, errors="surrogateescape")


@function("URLPARSE")
def url_part(url: Json, part: Json) -> str:
    text = show(url).strip()
    is_web = text.partition(":")[0].lower() in _DEFAULT_PORTS
    if is_web:  # browsers read a backslash as a slash, so it must not hide the host from a check
        text = _BEFORE_QUERY.sub(lambda match: match[0].replace("\\", "/"), text, count=1)
    split = urlsplit(text)
    if not split.scheme or (is_web and not split.hostname):
        raise ValueError("the URL must start with a scheme and a host, as in https://example.org")
    hostname = split.hostname or ""
    hostname = f"[{hostname}]" if ":" in hostname else hostname
    port = "" if split.port in (None, _DEFAULT_PORTS.get(split.scheme)) else str(split.port)
    host = f"{hostname}:{port}" if port else hostname
    username, password = split.username or "", split.password or ""
    credentials = f"{username}:{password}@" if password else f"{username}@" if username else ""
    pathname = _encode(_resolved(split.path) if is_web else split.path)
    search = f"?{_encode(split.query)}" if split.query else ""
    fragment = f"#{_encode(split.fragment)}" if split.fragment else ""
    slashes = "//" if text.partition(":")[2].startswith("//") else ""
    parts = {
        "href": f"{split.scheme}:{slashes}{credentials}{host}{pathname}{search}{fragment}",
        "origin": f"{split.scheme}://{host}" if is_web else "null",
        "protocol": f"{split.scheme}:",
        "username": username,
        "password": password,
        "host": host,
        "hostname": hostname,
        "port": port,
        "pathname": pathname,
        "search": search,
        "hash": fragment,
    }
    return _pick(parts, part)


def _resolved(path: str) -> str:
    """A URL's path without `.` and `..`. Unlike in a file's path, empty segments count."""
    kept: list[str] = []
    dots = ""
    for segment in path.split("/")[1:]:
        dots = segment.lower().replace("%2e", ".")
        if dots == "..":
            del kept[-1:]
        elif dots != ".":
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if dots in (".", "..") else kept)
