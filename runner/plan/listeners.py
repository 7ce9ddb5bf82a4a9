"""Where a project listens: the servers of HTTP triggers, and the admin API."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.expressions.values import Json
from runner.plan.source.positions import Place


@dataclass(frozen=True, slots=True)
class Listener:
    """An address to listen on, with its TLS files."""

    host: str
    port: int | None
    unix_socket: str | None
    key: str | None
    cert: str | None
    place: Place = field(compare=False)

    @property
    def url(self) -> str:
        if self.unix_socket:
            return f"unix:{self.unix_socket}"
        host = "localhost" if self.host in ("", "0.0.0.0", "::", "127.0.0.1") else self.host
        return f"http{'s' * bool(self.cert)}://{f'[{host}]' if ':' in host else host}:{self.port}"


@dataclass(frozen=True, slots=True)
class Signing:
    """A server's `hmac`: how callers sign what they send."""

    scheme: str
    """A vendor's, or "" for a signature of the body alone."""
    key: bytes = field(repr=False)
    header: str
    algorithm: str


@dataclass(frozen=True, slots=True)
class Server:
    """An entry of `general.servers`: where HTTP triggers listen, and who may call them."""

    id: str
    listener: Listener
    endpoint: str
    users: tuple[tuple[str, str], ...]
    api_key: str | None
    api_key_header: str
    signing: Signing | None
    max_body_bytes: int
    idempotency_header: str
    idempotency_key: str | None
    """As written, for the triggers that name none."""

    @property
    def is_guarded(self) -> bool:
        return bool(self.users or self.api_key or self.signing)


@dataclass(frozen=True, slots=True)
class Api:
    """Where the admin API and the web UI listen, and their settings."""

    listener: Listener
    settings: Mapping[str, Json]
    """`general.api`, checked and evaluated."""
