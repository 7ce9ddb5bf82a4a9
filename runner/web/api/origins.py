"""Which pages may call the API: its own, and those that `cors` names."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from runner.expressions.values import Json
from runner.plan.build.listeners import EVERY_INTERFACE
from runner.plan.listeners import Api
from runner.servers.errors import RefusalError
from runner.servers.guards import is_cross_site


def with_cors(application: ASGIApp, api: Api | None) -> ASGIApp:
    """Return the application with CORS headers, if `cors` names an origin."""
    cors = api.settings.get("cors", {}) if api else {}
    if not (origins := _origins(cors)):
        return application
    return CORSMiddleware(
        application,
        allow_origins=origins,
        allow_methods=[method.upper() for method in _listed(cors.get("methods", "GET,POST"))],
        allow_headers=_listed(cors.get("allowedHeaders", "*")),
        expose_headers=_listed(cors.get("exposedHeaders", "")),
        allow_credentials=cors.get("credentials", False),
        max_age=int(cors.get("maxAge", 600)),
    )


def check_origin(api: Api, public_url: str, headers: Mapping[str, str]) -> None:
    """Refuse a request that a browser sends for a page of a site that is not allowed."""
    origins = _origins(api.settings.get("cors", {}))
    if "origin" in headers and ("*" in origins or headers["origin"] in origins):
        return
    # The operator's own name for this server is no sign of a rebinding.
    is_own_name = headers.get("host", "").lower() == urlsplit(public_url).netloc.lower()
    if is_cross_site(headers, EVERY_INTERFACE if is_own_name else api.listener.host):
        raise RefusalError(
            403,
            "pages of other sites cannot call this API: name the site in general.api.cors.origin,"
            " or this server's own address in general.public_url",
        )


def _origins(cors: Mapping[str, Json]) -> list[str]:
    origin = cors.get("origin") or ""
    return ["*"] if origin is True else [one.rstrip("/") for one in _listed(origin)]


def _listed(written: str | list[str]) -> list[str]:
    items = written.split(",") if isinstance(written, str) else written
    return [item.strip() for item in items if item.strip()]
