"""Reading a local path, an `sftp://` URL or an `s3://` URL, which may end in a pattern."""

import re
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import SplitResult, unquote, urlsplit

from runner.sdk import Outside, encoding, is_outside, join, pieces, show
from runner.sdk.helpers.globs import escape
from runner.sdk.helpers.path_names import check_names, local_path
from runner.sdk.helpers.sources import split_url

_SCHEME = re.compile(r"\s*(\w+)://")
_URL = re.compile(r"(\w+://[^/]*)(/.*)?", re.DOTALL)
_NOT_A_URL = re.compile(r"[\w.-]+(@[\w.-]+:|:[/~])")
"""As scp writes one, or with a slash missing."""
_QUERY = re.compile(r"\?\w+=")
_WILDCARD = re.compile(r"[*?]|\{[^{}]*,[^{}]*\}")


@dataclass(frozen=True)
class Location:
    """A file, a folder, or the files of a folder that match a pattern."""

    server: SplitResult
    """Empty for this machine."""
    path: str
    """It ends in a slash, or is empty, if it is sure to be a folder."""
    pattern: str = ""
    """For `Glob`."""
    shown_pattern: str = ""

    @property
    def is_folder(self) -> bool:
        return not self.path or self.path.endswith("/")

    @property
    def address(self) -> str:
        """The server, with no user or password."""
        host = self.server.netloc.rpartition("@")[2]
        return host and f"{self.server.scheme}://{host}"

    def url_of(self, path: str) -> str:
        """Return how a path on the same server is shown."""
        if not self.address or path.startswith("/"):
            return self.address + path
        return f"{self.address}/{'~/' if self.server.scheme == 'sftp' else ''}{path}"

    def __str__(self) -> str:
        return self.url_of(self.path) + self.shown_pattern


def scheme_of(written: str) -> str:
    found = _SCHEME.match(written)
    return found[1].lower() if found else ""


def locate(written: str) -> Location:
    """Read an evaluated string. Outside data may only fill in names. No data is a pattern."""
    start = pieces(written)[0]
    if isinstance(start, str) and not scheme_of(written) and _NOT_A_URL.match(start):
        raise ValueError(
            "write a server as in sftp://user@host/path, or put ./ before a local path"
        )
    server, path = (
        _split_url(written) if scheme_of(written) else (urlsplit(""), local_path(written))
    )
    names = show(path).split("/")
    patterns = "".join(
        piece if isinstance(piece, str) else escape(piece.text) for piece in pieces(path)
    ).split("/")
    for at, name in enumerate(patterns):
        if _WILDCARD.search(name):
            folder = "/".join([*names[:at], ""])
            return Location(server, folder, "/".join(patterns[at:]), "/".join(names[at:]))
    return Location(server, show(path))


def _split_url(written: str) -> tuple[SplitResult, str]:
    """Return the server, and the path as that server takes it."""
    parts = pieces(written)
    trusted = list(takewhile(lambda piece: not is_outside(piece), parts))
    rest = [_decoded(one) if isinstance(one, str) else one for one in parts[len(trusted) :]]
    # The slash keeps a space at the end of the author's text from being trimmed.
    found = _URL.fullmatch(encoding.connection_url(join([*trusted, "/" if rest else ""])))
    path = (found and found[2]) or ""
    path = path[:-1] if rest else path
    if not found or (rest and not path):
        raise ValueError("a value from outside cannot choose the server: put it after a /")
    if _QUERY.search(found[0]):
        raise ValueError("this URL takes no query: write `endpoint` and the like as keys beside it")
    server = split_url(found[1])
    if not server.hostname:
        raise ValueError(f"the {server.scheme}:// URL names no server or bucket")
    is_in_home = server.scheme == "sftp" and (path if rest else f"{path}/").startswith("/~/")
    path = join([_decoded(path), *rest])
    check_names(path)
    if is_in_home or server.scheme == "s3":
        path = path[2 if is_in_home else 0 :].lstrip("/")
    return server, path


def _decoded(path: str) -> str:
    """Decode `%XX`. That is how a secret arrives, so it is marked as one, and is no pattern."""
    parts = re.split("((?:%[0-9a-fA-F]{2})+)", path)
    return join(
        Outside(unquote(one), is_secret=True) if at % 2 else one for at, one in enumerate(parts)
    )
