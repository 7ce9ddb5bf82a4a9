"""The ways in which senders sign a request's body."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Mapping

from runner.expressions.values import Json
from runner.plan.listeners import Signing
from runner.servers.errors import RefusalError

TOLERANCE = 300
"""How far a signed time may be from ours, in seconds. All three vendors' libraries allow this."""

_TIMESTAMP = re.compile(r"[0-9]{1,15}")

Headers = Mapping[str, str]


def check(signing: Signing, headers: Headers, body: bytes) -> None:
    """Raise `RefusalError` unless the body has a valid signature."""
    timestamp = _SCHEMES[signing.scheme](signing, headers, body)
    if timestamp is not None and not (
        _TIMESTAMP.fullmatch(timestamp) and abs(time.time() - int(timestamp)) <= TOLERANCE
    ):
        raise RefusalError(401, "Invalid signature: its time is over 5 minutes from this server's")


def delivery_id(signing: Signing, headers: Headers, data: Json) -> str | None:
    """Return the signed id that the vendor's retries of one event have in common."""
    if signing.scheme == "standard":
        return _standard_header(headers, "id") or None
    name = {"stripe": "id", "slack": "event_id"}.get(signing.scheme)
    found = data.get(name) if name and isinstance(data, dict) else None
    return found if found and isinstance(found, str) else None


def handshake(signing: Signing, data: Json) -> Json:
    """Return the answer to a request by which the vendor only tests the address, or None."""
    match signing.scheme, data:
        case "slack", {"type": "url_verification", "challenge": challenge}:
            return {"challenge": challenge}
    return None


def _plain(signing: Signing, headers: Headers, body: bytes) -> None:
    """The body alone, in hex or base64, with or without a prefix such as `sha256=`."""
    digest = hmac.digest(signing.key, body, signing.algorithm)
    given = _required(headers, signing.header).strip().removeprefix(f"{signing.algorithm}=")
    is_hex = len(given) == 2 * len(digest)
    _compare([given.lower() if is_hex else given], digest.hex() if is_hex else _base64(digest))


def _stripe(signing: Signing, headers: Headers, body: bytes) -> str:
    pairs = [one.strip().partition("=") for one in _required(headers, signing.header).split(",")]
    timestamp = next((value for name, _, value in pairs if name == "t"), "")
    digest = hmac.digest(signing.key, f"{timestamp}.".encode() + body, "sha256")
    _compare([value for name, _, value in pairs if name == "v1"], digest.hex())
    return timestamp


def _slack(signing: Signing, headers: Headers, body: bytes) -> str:
    given = _required(headers, signing.header)
    timestamp = _required(headers, "x-slack-request-timestamp")
    digest = hmac.digest(signing.key, f"v0:{timestamp}:".encode() + body, "sha256")
    _compare([given], f"v0={digest.hex()}")
    return timestamp


def _standard(signing: Signing, headers: Headers, body: bytes) -> str:
    given, delivery, timestamp = (
        _standard_header(headers, name) or _required(headers, f"webhook-{name}")
        for name in ("signature", "id", "timestamp")
    )
    digest = hmac.digest(signing.key, f"{delivery}.{timestamp}.".encode() + body, "sha256")
    _compare(given.split(), f"v1,{_base64(digest)}")
    return timestamp


_SCHEMES: Mapping[str, Callable[[Signing, Headers, bytes], str | None]] = {
    "": _plain,
    "stripe": _stripe,
    "slack": _slack,
    "standard": _standard,
}
"""Each returns the time that was signed, if it signs one."""


def _standard_header(headers: Headers, name: str) -> str | None:
    # Svix, where the standard comes from, sends the same headers under its own name.
    return headers.get(f"webhook-{name}") or headers.get(f"svix-{name}")


def _required(headers: Headers, name: str) -> str:
    if not headers.get(name):
        raise RefusalError(401, f"Invalid signature: the header {name} is missing")
    return headers[name]


def _base64(digest: bytes) -> str:
    return base64.b64encode(digest).decode()


def _compare(given: list[str], expected: str) -> None:
    """Any one may match, as a sender signs with both keys while it changes over."""
    if not any(hmac.compare_digest(one.encode(), expected.encode()) for one in given):
        raise RefusalError(401, "Invalid signature")
