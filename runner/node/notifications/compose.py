"""From a stored notification to the `Notice` that a notifier sends."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import BinaryIO

from runner.engine.attached_files import open_original
from runner.engine.notify import Payload, paths_to_attach
from runner.engine.values.scope import Overlay
from runner.expressions.scope import Scope
from runner.expressions.secrets import Secrets, is_secret_name
from runner.expressions.template import evaluate, evaluate_body, evaluate_parameters
from runner.expressions.values import Json, Outside, Value, is_outside, join, pieces, show
from runner.plan.build.processes import own_parameters
from runner.plan.model import Project
from runner.plan.schema.plan import full_schema
from runner.plan.values.parameters import coerce, note_secrets
from runner.sdk.notifier import Notice, Notifier, UndeliverableError
from runner.timing.instants import iso


def compose(
    project: Project, payload: Payload, scope: Scope, copies: Mapping[int, bytes]
) -> tuple[type[Notifier], Notice]:
    """Evaluate and mask a notification. Returns it with the plugin that is to send it.

    `copies` are its files, as far as the store has them.
    """
    entry = project.config.entry("notifier", payload["written"]["id"])
    plugin = project.registry.find("notifier", entry.type or "")
    if plugin is None:
        raise LookupError("the config has no such notifier")
    language, secrets = project.registry.language, scope.secrets
    schema = full_schema("notifier", plugin)
    try:
        own: dict[str, Json] = {}
        for key, child in language.compile(own_parameters(payload["written"])).items():
            # An address made of a process's output has no use for its final newline.
            where = scope.trimming() if key in plugin.addressing else scope
            if key == plugin.data_key:
                own[key] = evaluate_body(child, scope)
            else:
                own |= evaluate_parameters({key: child}, where)
        paths = paths_to_attach(project, plugin, payload["written"], scope)
    except ValueError as error:
        raise UndeliverableError(error) from None
    note_secrets(own, schema, secrets)
    parameters = coerce({**entry.parameters, **own}, schema)
    for key in parameters.keys() - plugin.addressing:
        mask = partial(_mask_unnamed, secrets) if key == plugin.data_key else secrets.mask_all
        parameters[key] = mask(parameters[key])

    def render(template: str) -> str:
        given = Overlay({"message": message, **parameters}.get, scope)
        try:
            return secrets.mask_all(evaluate(language.compile(template), given))  # type: ignore[no-any-return]
        except ValueError as error:
            raise UndeliverableError(error) from None

    facts = _facts(payload, scope)
    written = parameters.get("message")
    message = join([written]) if written is not None else _default_message(project, payload, facts)
    files = [_opener(payload, copies, number, path) for number, path in enumerate(paths)]
    title, state = payload["title"], payload.get("state", {})
    return plugin, Notice(payload["event"], parameters, title, message, facts, render, files, state)


def _mask_unnamed(secrets: Secrets, data: Json) -> Json:
    """Mask data, but for the secrets that its author has put there."""
    if isinstance(data, list):
        return [_mask_unnamed(secrets, one) for one in data]
    if isinstance(data, dict):
        return {
            key: one if is_secret_name(key) and not is_outside(one) else _mask_unnamed(secrets, one)
            for key, one in data.items()
        }
    if not isinstance(data, str):
        return data
    return join(
        one if isinstance(one, Outside) and one.is_secret else secrets.mask_all(join([one]))
        for one in pieces(data)
    )


def _opener(
    payload: Payload, copies: Mapping[int, bytes], number: int, path: str
) -> Callable[[], BinaryIO]:
    if number in copies:
        return partial(io.BytesIO, copies[number])
    return partial(open_original, path, dict(enumerate(payload.get("files", ()))).get(number, {}))


def _facts(payload: Payload, scope: Scope) -> dict[str, Json]:
    given = payload["facts"]
    facts = {
        "id": payload["id"],
        "event": payload["event"],
        "at": iso(payload["at"], scope.zone),
        "chain": payload["chain"],
        "process": payload["process"]
        or given["own"].get("APPROVAL_PROCESS_ID")
        or show(scope.value("FAILED_PROCESS_ID")),
        "run_id": given["own"].get("APPROVAL_RUN_ID") or show(scope.value("RUN_ID")),
        "url": given["own"].get("APPROVAL_URL") or show(scope.value("RUN_URL")),
        "error": given["outside"].get("ERROR"),
        "question": given["outside"].get("APPROVAL_MESSAGE"),
    }
    return {key: value for key, value in facts.items() if value}


def _default_message(project: Project, payload: Payload, facts: Mapping[str, Json]) -> str:
    parts: list[Value] = [payload["title"]]
    if detail := facts.get("error") or facts.get("question"):
        culprit = f"{facts['process']}: " if "process" in facts and not payload["process"] else ""
        parts += ": ", culprit, Outside(detail)
    if deadline := payload["facts"]["own"].get("APPROVAL_DEADLINE"):
        parts += "\nAnswer by ", deadline
    if "run_id" in facts:
        command = "approve" if payload["event"] == "on_approval" else "show"
        served = project.config.public_url
        parts += "\n", facts["url"] if served else f"runner {command} {facts['run_id']}"
    return join(parts)
