"""From a stored notification to the `Notice` that a notifier sends."""

from collections.abc import Mapping

from runner.engine.notify import Payload
from runner.engine.values.scope import Overlay
from runner.expressions.scope import Scope
from runner.expressions.template import evaluate, evaluate_parameters
from runner.expressions.values import Json, Outside, Value, join, show
from runner.plan.build.chains import own_parameters
from runner.plan.model import Project
from runner.plan.schema.plan import full_schema
from runner.plan.values.parameters import coerce, note_secrets
from runner.sdk.notifier import Notice, Notifier, UndeliverableError
from runner.timing.instants import iso


def compose(project: Project, payload: Payload, scope: Scope) -> tuple[type[Notifier], Notice]:
    """Evaluate and mask a notification. Returns it with the plugin that is to send it."""
    entry = project.config.entry("notifier", payload["written"]["id"])
    plugin = project.registry.find("notifier", entry.type or "")
    if plugin is None:
        raise LookupError("the config has no such notifier")
    language, secrets, schema = (
        project.registry.language,
        project.secrets,
        full_schema("notifier", plugin),
    )
    try:
        own = evaluate_parameters(language.compile(own_parameters(payload["written"])), scope)
    except ValueError as error:
        raise UndeliverableError(error) from None
    note_secrets(own, schema, secrets)
    parameters = {
        key: value if key in plugin.addressing else secrets.mask_all(value)
        for key, value in coerce({**entry.parameters, **own}, schema).items()
    }

    def render(template: str) -> str:
        given = Overlay({"message": message, **parameters}.get, scope)
        try:
            return secrets.mask_all(evaluate(language.compile(template), given))  # type: ignore[no-any-return]
        except ValueError as error:
            raise UndeliverableError(error) from None

    facts = _facts(payload, scope)
    written = parameters.get("message")
    message = join([written]) if written is not None else _default_message(project, payload, facts)
    return plugin, Notice(payload["event"], parameters, payload["title"], message, facts, render)


def _facts(payload: Payload, scope: Scope) -> dict[str, Json]:
    facts = {
        "id": payload["id"],
        "event": payload["event"],
        "at": iso(payload["at"], scope.zone),
        "chain": payload["chain"],
        "process": payload["process"] or show(scope.value("FAILED_PROCESS_ID")),
        "run_id": show(scope.value("RUN_ID")),
        "url": show(scope.value("RUN_URL")),
        "error": payload["facts"]["outside"].get("ERROR"),
    }
    return {key: value for key, value in facts.items() if value}


def _default_message(project: Project, payload: Payload, facts: Mapping[str, Json]) -> str:
    parts: list[Value] = [payload["title"]]
    if "error" in facts:
        culprit = f"{facts['process']}: " if "process" in facts and not payload["process"] else ""
        parts += ": ", culprit, Outside(facts["error"])
    if "run_id" in facts:
        served = project.config.public_url
        parts += "\n", facts["url"] if served else f"runner show {facts['run_id']}"
    return join(parts)
