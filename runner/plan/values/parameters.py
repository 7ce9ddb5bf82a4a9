"""Evaluating parameters as their schema says."""

import re
from urllib.parse import unquote

from runner.expressions.parser import Language
from runner.expressions.scope import Scope
from runner.expressions.secrets import Secrets
from runner.expressions.template import evaluate
from runner.expressions.values import Json, Text, as_number
from runner.sdk.plugin import ParameterError
from runner.sdk.schema import PER_USE, SECRET, Schema

_SECRET_NAME = re.compile(
    r"(?i)(password|passwd|passphrase|secret|token|authorization|cookie|(api|access|secret)[-_]?key)$"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*+:([^/\s]+)@|[?&](?:ssl)?password=([^&\s]+)")


def _child_schema(schema: Schema, key: str | int) -> Schema:
    found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else {}


def evaluate_at_load(node: Json, schema: Schema, language: Language, scope: Scope) -> Json:
    """Evaluate all but the `per_use` parts. Raises `ParameterError`."""
    if schema.get(PER_USE):
        return node
    if isinstance(node, str):
        return coerce(evaluate(language.compile(node), scope), schema)
    if not isinstance(node, dict | list):
        return node
    evaluated = {}
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        below = _child_schema(schema, key) if isinstance(node, dict) else schema.get("items", {})
        try:
            evaluated[key] = evaluate_at_load(child, below, language, scope)
        except ValueError as error:
            raise ParameterError(str(error), key, *getattr(error, "keys", ())) from None
    return evaluated if isinstance(node, dict) else list(evaluated.values())


def coerce(node: Json, schema: Schema) -> Json:
    """Read text as a number or a boolean where the schema wants no text, as calls give text."""
    if isinstance(node, dict):
        return {key: coerce(child, _child_schema(schema, key)) for key, child in node.items()}
    if isinstance(node, list):
        return [coerce(child, schema.get("items", {})) for child in node]
    kinds = schema.get("type", "string")
    if not isinstance(node, str) or "string" in kinds:
        return node
    if "boolean" in kinds and node in ("true", "false"):
        return node == "true"
    number = as_number(node) if "integer" in kinds or "number" in kinds else None
    return node if number is None else number


def note_secrets(node: Json, schema: Schema, secrets: Secrets, *, secret: bool = False) -> None:
    """Register passwords, keys and tokens for masking: by schema, by name, or inside a URL."""
    secret = secret or bool(schema.get(SECRET))
    if isinstance(node, dict):
        for key, child in node.items():
            is_named_so = isinstance(child, str) and _SECRET_NAME.search(key) is not None
            note_secrets(child, _child_schema(schema, key), secrets, secret=secret or is_named_so)
    elif isinstance(node, list):
        for child in node:
            note_secrets(child, schema.get("items", {}), secrets, secret=secret)
    elif isinstance(node, str) and not isinstance(node, Text):
        if secret and not re.search(r"@\w+\(", node):
            secrets.add(re.sub(r"^(Bearer|Basic|Token) ", "", node))
        for match in _URL_PASSWORD.finditer(node) if "://" in node else ():
            secrets.add(match[1] or match[2])
            secrets.add(unquote(match[1] or match[2]))
