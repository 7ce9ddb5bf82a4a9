"""Whole-file JSON Schemas for editors, with the parameters of every installed plugin."""

from runner.expressions.values import Json
from runner.plan.model import Project
from runner.plan.registry import KINDS, Kind, Registry
from runner.plan.schema import config
from runner.plan.schema.plan import CHAIN, CHAIN_PATH, PLAN, full_schema
from runner.plan.schema.tests import TESTS
from runner.plan.schema.unknown_keys import OWN_PREFIX
from runner.sdk.schema import Schema

_DIALECT = "http://json-schema.org/draft-07/schema#"
"""The newest that the JSON and YAML language servers of all editors read."""
_CALL = {"type": "string", "pattern": r"@\w+\("}


def config_schema(registry: Registry) -> Json:
    """Return the schema of a config."""

    def by_type(kind: Kind) -> dict[type, list[str]]:
        return {
            plugin: [
                spelling
                for name in (plugin.type, *plugin.aliases)
                for spelling in (name, f"@runnerty-{kind}-{name}", f"@runnerty/{kind}-{name}")
            ]
            for plugin in registry.all(kind)
        }

    outline = config.config_schema(registry.shorthand("monitor").defaults_schema)
    body = _with_plugins(_allow_calls(outline), {kind: by_type(kind) for kind in KINDS})
    wrapped = {"config": {"$ref": "#"}}
    return _for_editors(body | {"properties": body["properties"] | wrapped})


def plan_schema(project: Project) -> Json:
    """Return the schema of a plan, with the parameters of each id in the project's config."""
    entry = {"if": {"required": ["chain_path"]}, "then": CHAIN_PATH, "else": CHAIN}
    chains = {
        "chains": {"type": "array", "items": entry},
        "monitors": {"type": "array", "items": project.registry.shorthand("monitor").schema},
    }
    plan = {**PLAN, "properties": PLAN["properties"] | chains}
    return _for_editors(_with_plugins(plan, _ids(project)))


def chain_schema(project: Project) -> Json:
    """Return the schema of a file that holds one chain."""
    return _for_editors(_with_plugins(CHAIN, _ids(project)))


def test_schema() -> Json:
    """Return the schema of a file for `runner test`."""
    return _for_editors(TESTS)


def _for_editors(schema: Schema) -> Json:
    return {"$schema": _DIALECT, **_closed(schema)}


def _closed(node: Json) -> Json:
    """Have editors mark the keys that a load would report as unknown."""
    if isinstance(node, list):
        return [_closed(child) for child in node]
    if not isinstance(node, dict):
        return node
    closed = {key: _closed(child) for key, child in node.items()}
    is_record = isinstance(node.get("type"), str | list) and node.get("properties")
    if is_record and "additionalProperties" not in node:
        closed |= {"additionalProperties": False, "patternProperties": {f"^{OWN_PREFIX}": {}}}
    return closed


def _ids(project: Project) -> dict[Kind, dict[type, list[str]]]:
    found: dict[Kind, dict[type, list[str]]] = {}
    for kind in KINDS:
        entries = project.config.entries[kind]
        found[kind] = {
            plugin: [entry.id for entry in entries.values() if _is_of(project, kind, entry, plugin)]
            + [name for name in (plugin.type,) if name not in entries]
            for plugin in project.registry.all(kind)
        }
    return found


def _is_of(project: Project, kind: Kind, entry: Json, plugin: Json) -> bool:
    if entry.type is None:
        return any(key in entry.parameters for key in plugin.implied_by)
    return project.registry.find(kind, entry.type) is plugin


def _with_plugins(schema: Json, names: dict[Kind, dict[type, list[str]]]) -> Json:
    """Add to each executor, notifier and trigger the parameters of the plugin that it names."""
    if not isinstance(schema, dict):
        return schema
    kind = schema.get("title")
    if not isinstance(kind, str) or kind not in names:
        return {key: _with_plugins(child, names) for key, child in schema.items()}
    selector = "type" if "type" in schema["properties"] else "id"
    cases = [
        {
            "if": {"properties": {selector: {"enum": spellings}}, "required": [selector]},
            # Nothing is required: the config and the plan may each hold a part.
            "then": {"properties": _allow_calls(full_schema(kind, plugin))["properties"]},
        }
        for plugin, spellings in names[kind].items()
        if spellings
    ]
    examples = [spellings[0] for spellings in names[kind].values() if spellings]
    offered = {selector: {**schema["properties"][selector], "examples": examples}}
    return {**schema, "properties": schema["properties"] | offered, "allOf": cases}


def _allow_calls(schema: Schema) -> Json:
    result = dict(schema)
    if "properties" in schema:
        result["properties"] = {key: _allow_calls(one) for key, one in schema["properties"].items()}
    if schema.get("items"):
        result["items"] = _allow_calls(schema["items"])
    if "enum" in schema or schema.get("type") in ("integer", "number", "boolean"):
        return {"description": schema.get("description", ""), "anyOf": [result, _CALL]}
    return result
