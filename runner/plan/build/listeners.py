"""`general.servers` and `general.api`: where to listen, and who may come in."""

import os
import re
from collections.abc import Mapping

from runner.expressions.values import Json
from runner.plan.listeners import Api, Listener, Server
from runner.plan.problems import Problems, nearest
from runner.plan.schema.listeners import API, API_USER, SERVER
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
        if document["id"] in servers:
            problems.error(here / "id", f"two servers have the id {document['id']!r}")
        servers[document["id"]] = Server(
            id=document["id"],
            listener=_listener(document, EVERY_INTERFACE if guarded else LOOPBACK, here, problems),
            endpoint=document.get("endpoint", "/"),
            users=tuple((user["user"], user["password"]) for user in document.get("users", ())),
            api_key=document.get("apikey"),
            hmac=document.get("hmac"),
            max_body_bytes=parse_size(document.get("limit_req", "1mb")),
            idempotency_header=document.get("idempotency_header", "Idempotency-Key").lower(),
        )
    return servers


def read_api(document: dict[str, Json], place: Place, problems: Problems) -> Api:
    _check_security(document, API, place, problems)
    _check_users(document.get("users", []), place / "users", problems)
    for index, lasting in enumerate(document.get("tokens", ())):
        if 0 < len(lasting["token"].strip()) < _MIN_SAFE_TOKEN:
            message = "a token this short can be guessed: make one with `openssl rand -hex 24`"
            problems.warning(place / "tokens" / index / "token", message)
    if not parse_duration(document.get("token_lifetime", 1)):
        problems.error(place / "token_lifetime", "a login would expire at once")
    if document.get("basePath", "").strip("/") == "api/v1":
        problems.warning(place / "basePath", "runner's own /api/v1/chains hides Runnerty's here")
    return Api(
        _listener({"port": DEFAULT_API_PORT} | document, LOOPBACK, place, problems), document
    )


def _check_users(users: list[dict[str, str]], place: Place, problems: Problems) -> None:
    for index, user in enumerate(users):
        here = place / index
        if any(user["user"] == earlier["user"] for earlier in users[:index]):
            problems.error(here / "user", f"two users have the name {user['user']!r}")
        for key in user.keys() - API_USER["properties"].keys():
            if nearest(key, ["access"]):
                problems.error(here / key, f"unknown key {key!r}: did you mean 'access'?")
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
    uses_tls = document.get("ssl", "cert" in document)
    for key in ("key", "cert") if uses_tls else ():
        if not os.path.isfile(document.get(key, "")):
            problems.error(place / key, f'TLS needs "{key}" to be the path of a PEM file')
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
    for key in document.keys() - schema["properties"].keys():
        plain = re.sub(r"[^a-z]", "", key.lower())
        if meant := nearest(plain, (*_SECURITY_KEYS, *_ALSO_MEANT_AS_SECURITY), cutoff=0.75):
            known = [name for name in _SECURITY_KEYS if name in schema["properties"]]
            hint = f"did you mean {meant!r}?" if meant in known else f"use {', '.join(known)}"
            problems.error(place / key, f"unknown key {key!r} would protect nothing: {hint}")
    _check_not_empty(document, schema, place, problems)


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
