"""Reading a JSON or YAML document from a file or a URL."""

import base64
import re
from pathlib import Path

from runner.plan.problems import Problem, Problems
from runner.plan.source.json_text import parse_json_source
from runner.plan.source.positions import Source

MAX_FILE_BYTES = 64 * 2**20
YAML_SUFFIXES = (".yaml", ".yml")

_FETCH_TIMEOUT = 30
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def is_yaml(name: str) -> bool:
    return name.lower().endswith(YAML_SUFFIXES)


def shown_name(location: str) -> str:
    """Return what reports call a file or URL. A URL's password and query may be secret."""
    return _URL_CREDENTIALS.sub("", location).partition("?")[0] if is_url(location) else location


def read_source(
    location: str, problems: Problems, credentials: tuple[str, str] | None = None
) -> Source | None:
    """Read and parse a file or URL. None if that fails, which `problems` then explains."""
    name = shown_name(location)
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
        is_down = isinstance(error, OSError) and getattr(error, "code", 500) >= 500
        problems.add(Problem(name, None, "", message), is_temporary=is_url(location) and is_down)
        return None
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


def parse_source(
    name: str, text: str, problems: Problems, *, as_yaml: bool = False
) -> Source | None:
    """Parse YAML if the name says so, else JSON. None if that fails, which `problems` explains."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not (as_yaml or is_yaml(name)):
        return parse_json_source(name, text, problems)
    from runner.plan.source.yaml_text import parse_yaml_source

    return parse_yaml_source(name, text, problems, MAX_FILE_BYTES)
