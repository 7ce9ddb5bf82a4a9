"""Checking a document against a JSON Schema, and saying plainly what is wrong."""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import jsonschema_rs

from runner.expressions.parser import Language
from runner.expressions.template import Template
from runner.expressions.values import ExpressionError, Json
from runner.plan.problems import Problems, nearest, unknown
from runner.plan.source.positions import Place
from runner.sdk.plugin import Keys
from runner.sdk.schema import Schema
from runner.timing.durations import parse_duration, parse_size
from runner.timing.instants import parse_zone

if TYPE_CHECKING:
    from jsonschema import ValidationError

Locate: TypeAlias = Callable[[Keys], Place]

_FORMATS: dict[str, Callable[[str], object]] = {
    "runner-duration": parse_duration,
    "runner-size": parse_size,
    "runner-zone": parse_zone,
}
_TYPE_NAMES = {
    "string": "text in double quotes",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


def _format_error(name: str, value: Json) -> str | None:
    try:
        if isinstance(value, str):
            _FORMATS[name](value)
    except ValueError as error:
        return str(error)
    return None


def _format_test(name: str) -> Callable[[Any], bool]:
    return lambda value: _format_error(name, value) is None


class Checker:
    """Checks documents against schemas, and adds what is wrong to `problems`."""

    def __init__(self, problems: Problems, language: Language) -> None:
        self.problems = problems
        self._language = language
        self._validators: dict[int, tuple[Schema, Any]] = {}

    def check(
        self, document: Json, schema: Schema, locate: Locate, *, calls_fit_anywhere: bool = False
    ) -> bool:
        """Report what breaks the schema, and warn of unknown keys. True if it is fit to use."""
        self._warn_of_unknown_keys(document, schema, (), locate)
        # jsonschema-rs is 200 times as fast; jsonschema is asked only to explain a refusal.
        if self._validator(schema).is_valid(document):
            return True
        errors_before = self.problems.error_count
        for error in _explain(document, schema):
            if not (
                calls_fit_anywhere and _wants_scalar(error) and self._holds_call(error.instance)
            ):
                self.problems.error(locate(tuple(error.absolute_path)), _message(error))
        return self.problems.error_count == errors_before

    def check_expressions(self, node: Json, place: Place) -> bool:
        """Report syntax errors in every string. True if there are none."""
        errors_before = self.problems.error_count
        for keys, text in _texts_with_calls(node, ()):
            try:
                for name in self._language.quoted_calls(text):
                    self.problems.warning(
                        place.below(keys),
                        f"@{name}(...) is inside single quotes, so it stays as written:"
                        " use double quotes or @GVQ to have it evaluated",
                    )
            except ExpressionError as error:
                self.problems.error(place.below(keys), str(error))
        return self.problems.error_count == errors_before

    def _holds_call(self, value: Json) -> bool:
        try:
            return isinstance(value, str) and isinstance(self._language.compile(value), Template)
        except ExpressionError:
            return True  # `check_expressions` reports it

    def _validator(self, schema: Schema) -> Any:
        if id(schema) not in self._validators:
            formats = {name: _format_test(name) for name in _FORMATS}
            validator = jsonschema_rs.Draft202012Validator(
                dict(schema), formats=formats, validate_formats=True
            )
            self._validators[id(schema)] = schema, validator  # held, so that its id stays its own
        return self._validators[id(schema)][1]

    def _warn_of_unknown_keys(self, node: Json, schema: Schema, keys: Keys, locate: Locate) -> None:
        if type(node) is list:
            if items := schema.get("items"):
                for index, child in enumerate(node):
                    self._warn_of_unknown_keys(child, items, (*keys, index), locate)
        elif type(node) is dict:
            known, others = schema.get("properties", {}), schema.get("additionalProperties")
            for key, child in node.items():
                child_schema = known.get(key, others)
                if child_schema is None and known:
                    meant = nearest(key, known)
                    hint = f": did you mean {meant!r}?" if meant else ""
                    message = f"unknown key {key!r} is ignored{hint}"
                    self.problems.warning(locate((*keys, key)), message)
                elif type(child) in (dict, list) and isinstance(child_schema, dict):
                    self._warn_of_unknown_keys(child, child_schema, (*keys, key), locate)


def _wants_scalar(error: "ValidationError") -> bool:
    """Return whether a call could satisfy the rule: it gives text, never a structure."""
    wanted: Any = error.validator_value
    kinds = {wanted} if isinstance(wanted, str) else wanted
    return error.validator != "type" or not set(kinds) <= {"array", "object", "null"}


def _texts_with_calls(node: Json, keys: Keys) -> Iterator[tuple[Keys, str]]:
    for key, child in node.items() if type(node) is dict else enumerate(node):
        for text in (key, child):
            if type(text) is str and "@" in text:
                yield (*keys, key), text
        if type(child) in (dict, list):
            yield from _texts_with_calls(child, (*keys, key))


def _explain(document: Json, schema: Schema) -> Iterator["ValidationError"]:
    import jsonschema
    import referencing

    formats = jsonschema.FormatChecker(())
    for name in _FORMATS:
        formats.checks(name)(_format_test(name))
    # An empty registry, or a `$ref` in a plugin's schema would be fetched from the network.
    validator = jsonschema.Draft202012Validator(
        schema, format_checker=formats, registry=referencing.Registry()
    )
    return validator.iter_errors(document)


def _message(error: "ValidationError") -> str:
    wanted: Any = error.validator_value
    found: Any = error.instance
    match error.validator:
        case "type":
            kinds = [wanted] if isinstance(wanted, str) else wanted
            return f"expected {' or '.join(_TYPE_NAMES[k] for k in kinds)}, not {_brief(found)}"
        case "required":
            missing = next(key for key in wanted if error.message.startswith(repr(key)))
            near = nearest(missing, found.keys() - error.schema.get("properties", {}).keys())  # type: ignore[union-attr]
            return f'"{missing}" is missing' + (f": is {near!r} meant for it?" if near else "")
        case "enum":
            return f"expected one of {', '.join(map(json.dumps, wanted))}, not {_brief(found)}"
        case "additionalProperties":
            known: Any = error.schema
            extra = next(key for key in found if key not in known["properties"])
            return unknown("key", extra, known["properties"])
        case "format":
            return _format_error(wanted, found) or error.message
        case "minLength" | "minItems" if wanted == 1:
            return "it cannot be empty"
        case "maxLength":
            return f"it is longer than {wanted} characters"
        case "anyOf" | "oneOf" if all(option.keys() == {"required"} for option in wanted):
            keys = ", ".join(json.dumps(" and ".join(option["required"])) for option in wanted)
            return f"it needs {'exactly ' * (error.validator == 'oneOf')}one of {keys}"
    return error.message[:300]


def _brief(value: Json) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else f"{text[:39]}…"
