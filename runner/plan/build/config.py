"""Building a `Config` from its document."""

import os
import re
from pathlib import Path

from runner.expressions.scope import Scope
from runner.expressions.secrets import Secrets
from runner.expressions.values import Json
from runner.plan.absent_secrets import lacks_secret, only_checks
from runner.plan.build.circuits import read_circuits
from runner.plan.build.listeners import check_distinct, read_api, read_servers
from runner.plan.build.oidc import check_oidc
from runner.plan.build.processes import own_parameters
from runner.plan.model import DEFAULT_GROUP, Config, ConfigEntry
from runner.plan.problems import Problems
from runner.plan.registry import KINDS, Kind, Registry
from runner.plan.schema.checker import Checker
from runner.plan.schema.config import config_schema
from runner.plan.source.positions import Place
from runner.plan.values.global_values import read_global_values
from runner.plan.values.parameters import evaluate_at_load, note_secrets
from runner.sdk.encoding import connection_url
from runner.sdk.schema import Schema
from runner.state_folder import state_folder_of
from runner.timing.durations import parse_duration
from runner.timing.instants import machine_zone, parse_zone

_MIN_NODE_TIMEOUT = 1.0
_LISTENING_KEYS = ("servers", "api")
_RUNNING_KEYS = ("executors", "notifiers")


def read_config(
    place: Place,
    folder: Path,
    checker: Checker,
    registry: Registry,
    secrets: Secrets,
    *,
    listens: bool,
    runs_processes: bool,
    with_api: bool,
) -> Config | None:
    """Build the config, or return None if it is too broken to check a plan against.

    Variables are often set only in the daemon's environment. So unless it `listens`, mistakes in
    servers are let pass, and unless it `runs_processes`, executors and notifiers keep their calls.
    """
    document, problems = place.value(), checker.problems
    schema, language = _schema_for(document, registry), registry.language
    if not checker.check(document, schema, place.below, calls_fit_anywhere=True):
        return None
    if not checker.check_expressions(document, place):
        return None

    scope = Scope(secrets, machine_zone())
    general = document.get("general", {})
    listening = {"general": {key: general[key] for key in _LISTENING_KEYS if key in general}}
    document = document | {"general": {k: general[k] for k in general if k not in _LISTENING_KEYS}}

    def evaluated(part: Json, checker: Checker) -> Json:
        with checker.problems.at(place):
            part = evaluate_at_load(part, schema, language, scope)
            note_secrets(part, schema, secrets)
            return part if checker.check(part, schema, place.below) else None
        return None

    listening_checker = checker if listens else Checker(Problems(), language)
    sound = evaluated(listening, listening_checker)
    listening = (sound or {}).get("general", {})
    as_written = {} if runs_processes else {key: document.get(key, []) for key in _RUNNING_KEYS}
    document = evaluated(document | {key: [] for key in as_written}, checker)
    if document is None or (listens and sound is None):
        return None
    document |= as_written

    general, here, issues = document["general"], place / "general", listening_checker.problems
    node_timeout = parse_duration(general.get("node_timeout", "15s"))
    if node_timeout < _MIN_NODE_TIMEOUT:
        problems.warning(
            here / "node_timeout",
            "this is under the minimum, so 1s is used; a bare number is milliseconds",
        )
    if only_checks(secrets):
        listening = _without_absent_keys(listening)
    servers = read_servers(listening.get("servers", []), here / "servers", issues)
    api = None
    if with_api or "api" in listening:
        api = read_api(listening.get("api", {}), here / "api", issues)
        if "oidc" in api.settings:
            check_oidc(api.settings["oidc"], here / "api" / "oidc", issues)
    check_distinct([owner.listener for owner in (*servers.values(), api) if owner], issues)

    state_folder = Path(state_folder_of(str(folder))).absolute()
    store_url = _read_store_url(general, here / "store", secrets, problems)
    api_url = api.listener.url if api and api.listener.port else ""
    return Config(
        place=place,
        folder=folder,
        state_folder=state_folder,
        store_url=store_url or f"sqlite:///{state_folder / 'runner.db'}",
        entries={kind: _read_entries(document, kind, place, problems) for kind in KINDS},
        global_values=read_global_values(document.get("global_values", [])),
        circuits=read_circuits(document, place, problems),
        servers=servers,
        api=api,
        zone=parse_zone(general["timezone"]) if "timezone" in general else None,
        max_parallel_processes=int(general.get("max_parallel_processes", 100)),
        max_parallel_requests=int(general.get("max_parallel_requests", 5000)),
        node_timeout=max(_MIN_NODE_TIMEOUT, node_timeout),
        worker_groups=tuple(general.get("worker_groups", [DEFAULT_GROUP])),
        shutdown_timeout=(
            parse_duration(general["shutdown_timeout"]) if "shutdown_timeout" in general else None
        ),
        retention=parse_duration(general.get("retention", "30d")),
        public_url=general.get("public_url", api_url).rstrip("/"),
        document=document,
    )


def _read_store_url(
    general: Json, place: Place, secrets: Secrets, problems: Problems
) -> str | None:
    url: str | None = os.environ.get("RUNNER_STORE") or general.get("store")
    note_secrets(url, {}, secrets)
    if lacks_secret(url, secrets):
        if not only_checks(secrets):
            problems.error(place, "the store's address holds a secret that is not set")
    elif url is not None and not re.match(r"sqlite:.*[^/]|postgres(ql)?(\+psycopg)?://", url):
        problems.error(place, "the store must be sqlite:///PATH or a postgresql:// URL")
    elif url and url.startswith("postgres"):
        with problems.at(place):
            return connection_url(url, "the store")
    return url


def _without_absent_keys(node: Json) -> Json:
    """Return the servers and the API without TLS where its key, a secret, is not at hand."""
    if isinstance(node, list):
        return [_without_absent_keys(child) for child in node]
    if not isinstance(node, dict):
        return node
    is_absent = "cert" in node and "key" in node and not os.path.isfile(node["key"])
    left_out = ("ssl", "key", "cert") if is_absent else ()
    return {key: _without_absent_keys(child) for key, child in node.items() if key not in left_out}


def _schema_for(document: Json, registry: Registry) -> Schema:
    """Return the config's schema, without importing the monitor shorthand unless it is needed."""
    match document:
        case {"defaults": {"monitor": _}}:
            return config_schema(registry.shorthand("monitor").defaults_schema)
    return config_schema({})


def _read_entries(
    document: Json, kind: Kind, place: Place, problems: Problems
) -> dict[str, ConfigEntry]:
    entries: dict[str, ConfigEntry] = {}
    for index, written in enumerate(document.get(f"{kind}s", ())):
        here = place / f"{kind}s" / index
        if written["id"] in entries:
            problems.error(here / "id", f"two {kind}s have the id {written['id']!r}: rename one")
        parameters = own_parameters(written)
        entries[written["id"]] = ConfigEntry(written["id"], written.get("type"), parameters, here)
    return entries
