"""Who may fire a server's triggers."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from runner.expressions.values import Json
from runner.plan.listeners import Server
from runner.servers.errors import RefusalError

_CREDENTIAL_HEADER = re.compile(r"authorization|cookie|token|secret|password|signature|api[-_]?key")


def same_secret(given: str, expected: str) -> bool:
    """Compare two secrets in constant time, whatever their lengths."""
    digests = (
        hmac.digest(b"", one.encode(errors="surrogatepass"), "sha256") for one in (given, expected)
    )
    return hmac.compare_digest(*digests)


def basic_credentials(header: str) -> tuple[str, str] | None:
    scheme, _, encoded = header.partition(" ")
    try:
        user, _, password = base64.b64decode(encoded.strip(), validate=True).decode().partition(":")
    except ValueError:
        return None
    return (user, password) if scheme.lower() == "basic" else None


def check_caller(server: Server, headers: Mapping[str, str], query: Mapping[str, Json]) -> None:
    if server.api_key:
        given = headers.get("x-api-key", query.get("api_key"))
        if not (isinstance(given, str) and same_secret(given, server.api_key)):
            raise RefusalError(401, "Invalid API-KEY")
    if server.users:
        user, password = basic_credentials(headers.get("authorization", "")) or ("", "")
        if not sum(same_secret(user, u) & same_secret(password, p) for u, p in server.users):
            challenge = {"www-authenticate": 'Basic realm="runner", charset="UTF-8"'}
            raise RefusalError(401, "Invalid user or password", challenge)
    if not server.is_guarded and is_cross_site(headers, server.listener.host):
        raise RefusalError(
            403, "pages of other sites cannot call a server that has no authentication"
        )


def check_signature(settings: Mapping[str, str], headers: Mapping[str, str], body: bytes) -> None:
    """Raise `RefusalError` unless the body has a valid HMAC signature.

    The signature is hex or base64, with or without a prefix such as `sha256=`.
    """
    algorithm = settings.get("algorithm", "sha256")
    digest = hmac.digest(settings["secret"].encode(), body, algorithm)
    given = headers.get(_signature_header(settings), "").strip().removeprefix(f"{algorithm}=")
    if not same_secret(given.lower(), digest.hex()) | same_secret(
        given, base64.b64encode(digest).decode()
    ):
        raise RefusalError(401, "Invalid signature")


def _signature_header(settings: Mapping[str, str]) -> str:
    return settings.get("header", "X-Hub-Signature-256").lower()


def without_credentials(server: Server, headers: Mapping[str, str]) -> dict[str, str]:
    signature = _signature_header(server.hmac) if server.hmac else None
    return {k: v for k, v in headers.items() if k != signature and not _CREDENTIAL_HEADER.search(k)}


def is_cross_site(headers: Mapping[str, str], bound_host: str) -> bool:
    """Whether a browser sent this for another site's page, perhaps by rebinding a name to us."""
    origin, host = headers.get("origin"), headers.get("host", "")
    if "sec-fetch-site" in headers:
        if headers["sec-fetch-site"] not in ("same-origin", "none"):
            return True
    elif origin is not None and origin.partition("://")[2].lower() != host.lower():
        return True
    is_browser = origin is not None or headers.get("user-agent", "").startswith("Mozilla/")
    # Through a proxy on this machine, any name is the operator's own doing.
    is_direct = _is_loopback(bound_host) and "x-forwarded-for" not in headers
    return is_browser and is_direct and not _is_loopback(_host_name(host))


def _host_name(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
