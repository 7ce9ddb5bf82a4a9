"""`general.servers` and `general.api`: where to listen, and who may come in."""

import binascii
import os
import re
from collections.abc import Mapping

from runner.expressions.values import Json
from runner.plan.listeners import Api, Listener, Server, Signing
from runner.plan.problems import Problems, nearest, unknown
from runner.plan.schema.listeners import API, API_TOKEN, API_USER, SERVER, SIGNATURE_HEADERS
from runner.plan.schema.unknown_keys import advice_on
from runner.plan.source.positions import Place
from runner.plan.values import passwords
from runner.sdk import schema as s
from runner.sdk.schema import Schema
from runner.timing.durations import parse_duration, parse_size

LOOPBACK = "127.0.0.1"
EVERY_INTERFACE = ""
DEFAULT_API_PORT = 3456

_MIN_SAFE_TOKEN = 16
_SECURITY_KEYS = ("users", "apikey", "hmac", "ssl", "key", "cert", "secret", "tokens", "host")
_ALSO_MEANT_AS_SECURITY = ("password", "auth", "tls", "https")


def read_servers(
    documents: list[dict[str, Json]], place: Place, problems: Problems
) -> dict[str, Server]:
    servers: dict[str, Server] = {}
    for index, document in enumerate(documents):
        here = place / index
        _check_security(document, SERVER, here, problems)
        guarded = any(document.get(key) for key in ("users", "apikey", "hmac"))
        if "port" not in document and "unix_socket" not in document:
            problems.error(here, 'a server needs a "port" or a "unix_socket"')
        if "apikey_header" in document and "apikey" not in document:
            problems.error(
                here / "apikey_header", 'this protects nothing without an "apikey": add one'
            )
        if document["id"] in servers:
            problems.error(here / "id", f"two servers have the id {document['id']!r}")
        servers[document["id"]] = Server(
            id=document["id"],
            listener=_listener(document, EVERY_INTERFACE if guarded else LOOPBACK, here, problems),
            endpoint=document.get("endpoint", "/"),
            users=tuple((user["user"], user["password"]) for user in document.get("users", ())),
            api_key=document.get("apikey"),
            api_key_header=document.get("apikey_header", "x-api-key").lower(),
            signing=_signing(document.get("hmac"), here / "hmac", problems),
            max_body_bytes=parse_size(document.get("limit_req", "1mb")),
            idempotency_header=document.get("idempotency_header", "Idempotency-Key").lower(),
            idempotency_key=document.get("idempotency_key"),
        )
    return servers


def _signing(document: Json, place: Place, problems: Problems) -> Signing | None:
    if document is None:
        return None
    _check_all_known(document, SERVER["properties"]["hmac"], place, problems)
    scheme, key = document.get("scheme", ""), document["secret"].encode(errors="surrogateescape")
    for name in document.keys() & {"header", "algorithm"} if scheme else ():
        problems.error(place / name, f"the {scheme} scheme has its own {name}: remove this")
    if scheme == "standard":
        try:
            key = binascii.a2b_base64(key.removeprefix(b"whsec_") + b"==")
        except ValueError:
            key = b""
        if not key:
            problems.error(place / "secret", "expected whsec_ and base64, as the sender shows it")
    header = SIGNATURE_HEADERS.get(scheme) or document.get("header", "X-Hub-Signature-256")
    return Signing(scheme, key, header.lower(), document.get("algorithm", "sha256"))


def read_api(document: dict[str, Json], place: Place, problems: Problems) -> Api:
    _check_security(document, API, place, problems)
    _check_names(document, place, problems)
    _check_users(document.get("users", []), place / "users", problems)
    for index, lasting in enumerate(document.get("tokens", ())):
        _check_all_known(lasting, API_TOKEN, place / "tokens" / index, problems)
        if 0 < len(lasting["token"].strip()) < _MIN_SAFE_TOKEN:
            message = "a token this short can be guessed: make one with `openssl rand -hex 24`"
            problems.warning(place / "tokens" / index / "token", message)
    if not parse_duration(document.get("token_lifetime", 1)):
        problems.error(place / "token_lifetime", "a login would expire at once")
    if document.get("basePath", "").strip("/") == "api/v1":
        problems.warning(
            place / "basePath",
            "with this basePath, runner's own /api/v1/chains hides Runnerty's route",
        )
    address = {} if "unix_socket" in document else {"port": DEFAULT_API_PORT}
    return Api(_listener(address | document, LOOPBACK, place, problems), document)


def _check_names(document: Json, place: Place, problems: Problems) -> None:
    """A name says who started or approved something, so it must stand for one caller."""
    taken = set()
    for kind, key in (("users", "user"), ("tokens", "name")):
        for index, caller in enumerate(document.get(kind, ())):
            name, here = caller.get(key), place / kind / index / key
            if name in taken:
                problems.error(here, f"two users or tokens have the name {name!r}")
            elif name and (name == "link" or name.startswith("os:")):
                problems.error(here, f"runner uses the name {name!r} itself: choose another")
            elif name:
                taken.add(name)


def _check_users(users: list[dict[str, str]], place: Place, problems: Problems) -> None:
    for index, user in enumerate(users):
        here = place / index
        _check_all_known(user, API_USER, here, problems)
        with problems.at(here / "password"):
            passwords.check_written(user["password"])


def check_distinct(listeners: list[Listener], problems: Problems) -> None:
    """Report listeners that share an address."""
    taken: set[object] = set()
    for listener in listeners:
        address = listener.unix_socket or (listener.host, listener.port)
        if address in taken and listener.port != 0:
            key = "unix_socket" if listener.unix_socket else "port"
            problems.error(listener.place / key, f"another server already has this {key}")
        taken.add(address)


def _listener(
    document: Mapping[str, Json], host: str, place: Place, problems: Problems
) -> Listener:
    for key in document.keys() & {"host", "port"} if "unix_socket" in document else ():
        problems.warning(place / key, 'it has no effect beside "unix_socket": remove one')
    uses_tls = document.get("ssl", "cert" in document)
    for key in ("key", "cert") if uses_tls else ():
        if not os.path.isfile(document.get(key, "")):
            problems.error(place / key, f'TLS needs "{key}" to be the path of a PEM file')
    if not uses_tls and (unused := next((k for k in ("cert", "key") if k in document), None)):
        why = '"ssl" is false' if "ssl" in document else 'there is no "cert"'
        report = problems.warning if "ssl" in document else problems.error
        report(place / unused, f"it has no effect, as {why}: this server speaks plain HTTP")
    return Listener(
        host=document.get("host") or os.environ.get("RUNNER_HOST") or host,
        port=None if "unix_socket" in document else int(document.get("port", 0)),
        unix_socket=document.get("unix_socket"),
        key=document.get("key") if uses_tls else None,
        cert=document.get("cert") if uses_tls else None,
        place=place,
    )


def _check_security(document: Json, schema: Schema, place: Place, problems: Problems) -> None:
    """Report misspelt or empty security keys, as errors, since they would leave a door open."""
    for key in _unreported_keys(document, schema, place):
        plain = re.sub(r"[^a-z]", "", key.lower())
        if meant := nearest(plain, (*_SECURITY_KEYS, *_ALSO_MEANT_AS_SECURITY), cutoff=0.75):
            known = [name for name in _SECURITY_KEYS if name in schema["properties"]]
            hint = f"did you mean {meant!r}?" if meant in known else f"use {', '.join(known)}"
            problems.error(place / key, f"unknown key {key!r} would protect nothing: {hint}")
    _check_not_empty(document, schema, place, problems)


def _check_all_known(document: Json, schema: Schema, place: Place, problems: Problems) -> None:
    """Report every unknown key as an error, where it could be meant to limit who comes in."""
    for key in _unreported_keys(document, schema, place):
        problems.error(place / key, unknown("key", key, schema["properties"]))


def _unreported_keys(document: Json, schema: Schema, place: Place) -> list[str]:
    """Return the unknown keys that the schema's check has let pass with a warning."""
    known = schema["properties"]
    return [k for k in document if k not in known and not advice_on((*place.keys, k), known)]


def _check_not_empty(node: Json, schema: Schema, place: Place, problems: Problems) -> None:
    if schema.get(s.SECRET) and not node.strip():
        problems.error(place, "it is empty, so it would protect nothing: is a variable unset?")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            _check_not_empty(child, schema.get("items", {}), place / index, problems)
    elif isinstance(node, dict):
        for key, child in node.items():
            _check_not_empty(
                child, schema.get("properties", {}).get(key, {}), place / key, problems
            )
