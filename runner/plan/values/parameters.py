"""Evaluating parameters as their schema says."""

import re
from urllib.parse import unquote

from runner.expressions.parser import Language
from runner.expressions.scope import Scope
from runner.expressions.secrets import MAX_OUTSIDE_LENGTH, Secrets, is_secret_name
from runner.expressions.template import evaluate
from runner.expressions.values import Json, Text, as_number, bare, incomplete
from runner.sdk.plugin import ParameterError
from runner.sdk.schema import PER_USE, SECRET, Schema

_SCHEME = re.compile(r"^(Bearer|Basic|Token) ")
_CALL = re.compile(r"@\w+\(")
_VARIABLE = re.compile(r"@(?:G?ENV\( *'?|(?:GV|GETVALUE)\w*\( *'?ENV_)(\w+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*+:([^/\s]+)@|[?&](?:ssl)?password=([^&\s]+)")


def child_schema(schema: Schema, key: str | int) -> Schema:
    found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else {}


def evaluate_at_load(node: Json, schema: Schema, language: Language, scope: Scope) -> Json:
    """Evaluate all but the `per_use` parts. Raises `ParameterError`."""
    _note_variables(node, schema, scope.secrets)
    return _evaluated(node, schema, language, scope)


def _evaluated(node: Json, schema: Schema, language: Language, scope: Scope) -> Json:
    if schema.get(PER_USE):
        return node
    if isinstance(node, str):
        if "@" not in node:
            return coerce(node, schema)
        before = len(scope.missing)
        text = evaluate(language.compile(node), scope)
        return coerce(incomplete(text, scope.missing[before:]), schema)
    if not isinstance(node, dict | list):
        return node
    evaluated = {}
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        below = child_schema(schema, key) if isinstance(node, dict) else schema.get("items", {})
        try:
            evaluated[key] = _evaluated(child, below, language, scope)
        except ValueError as error:
            raise ParameterError(str(error), key, *getattr(error, "keys", ())) from None
    return evaluated if isinstance(node, dict) else list(evaluated.values())


def coerce(node: Json, schema: Schema) -> Json:
    """Read text as a number or a boolean where the schema wants no text, as calls give text."""
    if isinstance(node, dict):
        return {key: coerce(child, child_schema(schema, key)) for key, child in node.items()}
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
    for text, is_secret in _texts(node, schema, secret):
        if isinstance(text, Text):
            continue
        if is_secret and _CALL.search(text):
            _add_variables(text, secrets)
        elif is_secret:
            secrets.add(_SCHEME.sub("", text))
        for match in _URL_PASSWORD.finditer(text) if "://" in text else ():
            if _CALL.search(password := match[1] or match[2]):
                _add_variables(password, secrets)
            else:
                secrets.add(password)
                secrets.add(unquote(password))


def note_run_secrets(node: Json, schema: Schema, secrets: Secrets, *, secret: bool = False) -> None:
    """`note_secrets` for one run's `Secrets`, and values in which no call is left."""
    for text, is_secret in _texts(node, schema, secret):
        if len(text) <= MAX_OUTSIDE_LENGTH:
            in_urls = (match[1] or match[2] for match in _URL_PASSWORD.finditer(text))
            for password in [_SCHEME.sub("", bare(text))] if is_secret else in_urls:
                secrets.add(password)


def _note_variables(node: Json, schema: Schema, secrets: Secrets) -> None:
    """Take the variables that fill passwords for secrets, before anything reads them."""
    for text, is_secret in _texts(node, schema, secret=False):
        in_urls = (match[0] for match in _URL_PASSWORD.finditer(text))
        for password in [text] if is_secret else in_urls:
            _add_variables(password, secrets)


def _add_variables(written: str, secrets: Secrets) -> None:
    for name in _VARIABLE.findall(written):
        secrets.add_variable(name)


def _texts(node: Json, schema: Schema, secret: bool) -> list[tuple[str, bool]]:
    """Return the strings that are secrets by their schema or name, and those that hold a URL."""
    found: list[tuple[str, bool]] = []
    _add_texts(node, schema, secret, found)
    return found


def _add_texts(node: Json, schema: Schema, secret: bool, found: list[tuple[str, bool]]) -> None:
    if schema and schema.get(SECRET):
        secret = True
    if isinstance(node, dict):
        for key, child in node.items():
            below = child_schema(schema, key) if schema else schema
            if not isinstance(child, str):
                _add_texts(child, below, secret, found)
            elif secret or is_secret_name(key) or (below and below.get(SECRET)):
                found.append((child, True))
            elif "://" in child:
                found.append((child, False))
    elif isinstance(node, list):
        for child in node:
            _add_texts(child, schema.get("items", {}), secret, found)
    elif isinstance(node, str) and (secret or "://" in node):
        found.append((node, secret))
