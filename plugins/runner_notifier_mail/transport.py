"""Which SMTP server a `transport` names, in any of Nodemailer's spellings."""

import base64
import hmac
import os
import re
import socket
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from runner.sdk import Json, encoding, is_outside, schema, show
from runner.sdk.web import LOOPBACK

_SERVICES = {
    "fastmail": ("smtp.fastmail.com", 465),
    "gmail": ("smtp.gmail.com", 465),
    "mailgun": ("smtp.mailgun.org", 465),
    "outlook365": ("smtp.office365.com", 587),
    "postmark": ("smtp.postmarkapp.com", 587),
    "sendgrid": ("smtp.sendgrid.net", 587),
}

_GOOGLE_TOKENS = "https://oauth2.googleapis.com/token"
_MICROSOFT_TOKENS = "https://login.microsoftonline.com/{}/oauth2/v2.0/token"
_MICROSOFT_SCOPE = "https://outlook.office365.com/.default"

_AUTH = schema.record(
    {
        "user": schema.text(),
        "pass": schema.secret(),
        "type": schema.text("OAuth2, to log in with a token.", examples=["OAuth2"]),
        "clientId": schema.text(),
        "clientSecret": schema.secret(),
        "refreshToken": schema.secret("Without one, the client's own credentials get the token."),
        "tenant": schema.text("Of Microsoft 365. It sets `accessUrl` and `scope`."),
        "accessUrl": schema.text("Where tokens come from. Default: Google."),
        "scope": schema.text(),
    }
)

SCHEMA = {
    **schema.record(
        {
            "host": schema.text("Default: localhost."),
            "port": {
                "type": ["integer", "string"],
                "description": "Default: 587, or 465 if secure.",
            },
            "secure": schema.boolean("TLS from the first byte. Default: on port 465."),
            "requireTLS": schema.boolean("Insist on STARTTLS. Default: if there is a password."),
            "ignoreTLS": schema.boolean("Never use STARTTLS."),
            "auth": _AUTH,
            "tls": schema.record(
                {
                    "ca_file": schema.text("Trust these authorities instead of the system's."),
                    "rejectUnauthorized": schema.boolean("False accepts any certificate."),
                }
            ),
            "name": schema.text("This machine's name, for the greeting."),
            "pool": schema.anything("Accepted and ignored."),
            "service": schema.text("In place of a host.", examples=["SES", *_SERVICES]),
            "region": schema.text("For SES."),
            "ses": schema.record(
                {
                    "region": schema.text(),
                    "accessKeyId": schema.text(),
                    "secretAccessKey": schema.secret(),
                }
            ),
        },
        "An smtp:// or smtps:// URL, or an object.",
    ),
    "type": ["string", "object"],
}


@dataclass(frozen=True)
class OAuth:
    """The request for an access token: RFC 6749, section 4.4 or 6."""

    url: str
    form: tuple[tuple[str, str], ...] = field(repr=False)


@dataclass(frozen=True)
class Transport:
    """An SMTP server, and how to connect and log in to it."""

    host: str
    port: int
    secure: bool
    start_tls: bool | None
    """None is if the server offers it."""
    user: str | None
    password: str | None = field(repr=False)
    name: str | None
    ca_file: str | None
    verify: bool
    oauth: OAuth | None

    @property
    def default_sender(self) -> str:
        return self.user if self.user and "@" in self.user else f"runner@{socket.gethostname()}"


def read_transport(written: Json) -> Transport:
    if is_outside(written):
        raise ValueError("a value from outside cannot be part of the transport")
    options = _from_url(encoding.connection_url(written)) if isinstance(written, str) else written
    if "service" in options:
        options = _of_service(options) | options
    host, auth, tls = (
        show(options.get("host")) or "localhost",
        options.get("auth", {}),
        options.get("tls", {}),
    )
    port = int(options.get("port") or (465 if options.get("secure") else 587))
    secure = bool(options.get("secure", port == 465))
    # Whoever sits on the path can hide the offer of STARTTLS, and would then get the password.
    insists = options.get("requireTLS", bool(auth.get("user")) and not LOOPBACK.fullmatch(host))
    return Transport(
        host=host,
        port=port,
        secure=secure,
        start_tls=False if secure or options.get("ignoreTLS") else insists or None,
        user=show(auth.get("user")) or None,
        password=show(auth.get("pass")),
        name=show(options.get("name")) or None,
        ca_file=show(tls.get("ca_file")) or None,
        verify=tls.get("rejectUnauthorized", True),
        oauth=_oauth(auth),
    )


def _oauth(auth: Json) -> OAuth | None:
    if show(auth.get("type")).lower() != "oauth2" and "clientId" not in auth:
        return None
    given = {key: show(value) for key, value in auth.items()}
    tenant, refresh_token = given.get("tenant"), given.get("refreshToken")
    if not (given.get("user") and given.get("clientId")):
        raise ValueError("OAuth2 needs user and clientId")
    if not (refresh_token or (given.get("clientSecret") and (tenant or "accessUrl" in auth))):
        raise ValueError("OAuth2 needs refreshToken, or clientSecret with tenant or accessUrl")
    form = {
        "grant_type": "refresh_token" if refresh_token else "client_credentials",
        "refresh_token": refresh_token,
        "client_id": given["clientId"],
        "client_secret": given.get("clientSecret"),
        "scope": given.get("scope", tenant and _MICROSOFT_SCOPE),
    }
    url = _MICROSOFT_TOKENS.format(encoding.percent(tenant)) if tenant else _GOOGLE_TOKENS
    url = encoding.connection_url(auth.get("accessUrl", url))
    return OAuth(url, tuple((key, value) for key, value in form.items() if value))


def _from_url(written: str) -> dict[str, Json]:
    try:
        url = urlsplit(written.strip())
        options: dict[str, Json] = {"host": url.hostname, "port": url.port, "tls": {}}
    except ValueError:  # whose message may quote part of the password
        raise ValueError(
            "the transport is not a URL: write its password as @SECRET(NAME)"
        ) from None
    if url.scheme not in ("smtp", "smtps"):
        raise ValueError("the transport's URL must start with smtp:// or smtps://")
    options["secure"] = url.scheme == "smtps"
    if url.username:
        options["auth"] = {"user": unquote(url.username), "pass": unquote(url.password or "")}
    for key, value in parse_qsl(url.query):
        group = options["tls"] if key.startswith("tls.") else options
        group[key.removeprefix("tls.")] = {"true": True, "false": False}.get(value, value)
    return options


def _of_service(options: Json) -> dict[str, Json]:
    name = re.sub(r"\W", "", options["service"].lower())
    if name == "ses":
        return _of_ses(options | options.get("ses", {}))
    if name not in _SERVICES:
        raise ValueError(f"the service {options['service']!r} is not known: give host and port")
    return dict(zip(("host", "port"), _SERVICES[name], strict=True))


def _of_ses(options: Json) -> dict[str, Json]:
    """Return the SMTP settings of Amazon SES, whose password derives from the access key."""
    region = options.get("region") or os.environ.get("AWS_REGION")
    if not region:
        raise ValueError("SES needs a region")
    server = {"host": f"email-smtp.{region}.amazonaws.com", "port": 587}
    if "auth" in options:
        return server
    user = options.get("accessKeyId") or os.environ.get("AWS_ACCESS_KEY_ID")
    secret = options.get("secretAccessKey") or os.environ.get("AWS_SECRET_ACCESS_KEY")
    if not (user and secret):
        raise ValueError("SES needs auth, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    key = f"AWS4{secret}".encode()
    for part in ("11111111", region, "ses", "aws4_request", "SendRawEmail"):
        key = hmac.digest(key, part.encode(), "sha256")
    return server | {"auth": {"user": user, "pass": base64.b64encode(b"\x04" + key).decode()}}
