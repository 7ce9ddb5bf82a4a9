"""Checking `general.api.oidc` beyond its schema."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from runner.expressions.values import Json
from runner.plan.absent_secrets import STAND_IN
from runner.plan.problems import Problems
from runner.plan.source.positions import Place
from runner.sdk.plugin import MissingExtraError, check_installed

DISCOVERY_PATH = "/.well-known/openid-configuration"


def check_oidc(settings: Mapping[str, Json], place: Place, problems: Problems) -> None:
    try:
        check_installed("authlib", "oidc")
    except MissingExtraError as error:
        problems.error(place, str(error))
    issuer = settings["issuer"]
    if issuer.endswith(DISCOVERY_PATH):
        problems.error(place / "issuer", f"write it without {DISCOVERY_PATH}")
    elif not (is_secure(issuer) or STAND_IN in issuer):
        problems.error(place / "issuer", "expected an https:// address")


def is_secure(url: str) -> bool:
    """Return whether nobody on the way to a URL can read or change what is sent."""
    return url.lower().startswith("https://") or is_on_this_machine(url)


def is_on_this_machine(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_local = parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
        return is_local and parts.scheme in ("http", "https")
    return False
