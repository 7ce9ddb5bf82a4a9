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

_BEARER = re.compile(r"^bearer +", re.IGNORECASE)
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


def check_caller(
    server: Server, headers: Mapping[str, str], query: Mapping[str, Json]
) -> str | None:
    """Raise `RefusalError` unless the caller may come in. Returns their user name, if any."""
    user = None
    if server.api_key:
        given = headers.get(server.api_key_header, query.get("api_key"))
        spellings = {given, _BEARER.sub("", given)} if isinstance(given, str) else ()
        if not any(same_secret(one, server.api_key) for one in spellings):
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
    return user


def without_credentials(server: Server, headers: Mapping[str, str]) -> dict[str, str]:
    named = server.api_key_header, server.signing and server.signing.header
    return {k: v for k, v in headers.items() if k not in named and not _CREDENTIAL_HEADER.search(k)}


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
    is_direct = is_browser and "x-forwarded-for" not in headers
    return is_direct and _is_loopback(bound_host) and not _is_loopback(_host_name(host))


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
