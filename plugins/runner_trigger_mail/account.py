"""The server, the login and the folder that a `mail` trigger names."""

from dataclasses import dataclass, field
from urllib.parse import unquote

from runner.sdk import ParameterError, Parameters, encoding, show
from runner.sdk.helpers.sources import split_url

_PORTS = {"imap": 143, "imaps": 993}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Account:
    """One folder of one user. `str` gives it without the login."""

    host: str
    port: int
    folder: str
    has_tls: bool
    uses_starttls: bool
    ca: str | None
    username: str
    password: str = field(repr=False)
    token_file: str | None

    def __str__(self) -> str:
        return f"{self.folder} at {self.host}"


def read_account(parameters: Parameters) -> Account:
    url = split_url(encoding.connection_url(parameters["url"]))
    if url.scheme not in _PORTS or not url.hostname or url.query:
        raise ParameterError("it must look like imaps://mail.example.org/INBOX", "url")
    username, password = (
        show(parameters.get(key)) or unquote(getattr(url, key) or "")
        for key in ("username", "password")
    )
    if not username:
        raise ValueError('"username" is missing')
    if bool(password) == ("token_file" in parameters):
        raise ValueError('give either "password" or "token_file"')
    has_tls = url.scheme == "imaps"
    needs_tls = url.hostname not in _LOOPBACK or "ca" in parameters
    return Account(
        host=url.hostname,
        port=url.port or _PORTS[url.scheme],
        folder=unquote(url.path.strip("/")) or "INBOX",
        has_tls=has_tls,
        uses_starttls=not has_tls and parameters.get("starttls", needs_tls),
        ca=parameters.get("ca"),
        username=username,
        password=password,
        token_file=parameters.get("token_file"),
    )
