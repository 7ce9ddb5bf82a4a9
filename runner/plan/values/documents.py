"""Finding the secrets in a chain's document, whether or not the chain is loaded."""

from collections.abc import Iterator

from runner.expressions.values import Json
from runner.plan.model import Project
from runner.plan.registry import Kind
from runner.plan.values.parameters import note_secrets

_KINDS: dict[str, Kind] = {"exec": "executor", "notifications": "notifier", "triggers": "trigger"}


def note_document_secrets(project: Project, document: Json, *, is_checked: bool = False) -> None:
    """Have the secrets that a chain or a monitor holds masked. It need not be a sound one."""
    note_secrets(document, {}, project.secrets)
    # The loader's checks note these for a chain that it loads.
    for kind, reference in () if is_checked else _references(document):
        entry = project.config.entry(kind, reference["id"])
        if plugin := project.registry.find(kind, entry.type or ""):
            note_secrets(reference, plugin.schema, project.secrets)
    parameters = document.get("parameters") if isinstance(document, dict) else None
    for name, schema in parameters.items() if isinstance(parameters, dict) else ():
        if isinstance(schema, dict):
            default = {name: schema.get("default")}
            note_secrets(default, {}, project.secrets, secret=schema.get("secret") is True)


def _references(node: Json, kind: Kind | None = None) -> Iterator[tuple[Kind, Json]]:
    """Yield each `exec`, notification and trigger, with the kind of plugin that it names."""
    if isinstance(node, list):
        for child in node:
            yield from _references(child, kind)
    elif isinstance(node, dict):
        if kind and isinstance(node.get("id"), str):
            yield kind, node
            return
        for key, child in node.items():
            yield from _references(child, _KINDS.get(key, kind))
