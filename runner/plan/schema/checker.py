"""Checking a document against a JSON Schema, and saying plainly what is wrong."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from jsonschema_rs import ValidationError

from runner.expressions.parser import Language
from runner.expressions.template import Template
from runner.expressions.values import ExpressionError, Json
from runner.plan.absent_secrets import STAND_IN
from runner.plan.problems import Problems, nearest, unknown
from runner.plan.schema.unknown_keys import advice_on, unknown_keys
from runner.plan.source.positions import Place
from runner.sdk.plugin import Keys
from runner.sdk.schema import Schema
from runner.sdk.validation import Validator, format_error

Locate: TypeAlias = Callable[[Keys], Place]

_TYPE_NAMES = {
    "string": "text in quotes",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


class Checker:
    """Checks documents against schemas, and adds what is wrong to `problems`."""

    def __init__(self, problems: Problems, language: Language, *, is_strict: bool = False) -> None:
        """If it `is_strict`, every unknown key is an error."""
        self.problems = problems
        self._is_strict = is_strict
        self._language = language
        self._validators: dict[int, Validator] = {}
        self.forgives_near_misses = False
        """Whether a key that seems to be a mistyped or misplaced setting is only a warning."""

    def check(
        self, document: Json, schema: Schema, locate: Locate, *, calls_fit_anywhere: bool = False
    ) -> bool:
        """Report unknown keys and what breaks the schema. True if the document is fit to use."""
        self.check_keys(document, schema, locate)
        if id(schema) not in self._validators:  # it holds the schema, so the id stays its own
            self._validators[id(schema)] = Validator(schema)
        is_fit = True
        for error in self._validators[id(schema)].errors(document):
            is_call = (
                calls_fit_anywhere and _wants_scalar(error) and self._holds_call(error.instance)
            )
            if not (is_call or _judges_stand_in(error)):
                self.problems.error(locate(tuple(error.instance_path)), explain(error, schema))
                is_fit = False
        return is_fit

    def check_keys(self, document: Json, schema: Schema, locate: Locate) -> None:
        """Report only the unknown keys, as of a document that is not complete by itself."""
        for keys, known in unknown_keys(document, schema):
            self._report_unknown_key(locate(keys), known)

    def check_expressions(self, node: Json, place: Place) -> bool:
        """Report syntax errors in every string. True if there are none."""
        errors_before = self.problems.error_count
        for keys, text in texts_with_calls(node, ()):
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

    def _report_unknown_key(self, place: Place, known: Mapping[str, Schema]) -> None:
        if (key := str(place.keys[-1])) in known:
            why = known[key].get("description", "Remove it.")
            self.problems.warning(place, f"it has no effect. {why}")
            return
        advice = advice_on(place.keys, known)
        if self._is_strict:
            self.problems.error(place, unknown("key", key, known))
            return
        if advice and not self.forgives_near_misses:
            self.problems.error(place, f"unknown key {key!r}: {advice}")
            return
        if not advice and (meant := nearest(key, known)):
            advice = f"did you mean {meant!r}?"
        self.problems.warning(
            place, f"unknown key {key!r} is ignored" + f": {advice}" * bool(advice)
        )


def _judges_stand_in(error: ValidationError) -> bool:
    """Return whether it is about the spelling of a secret that is not set."""
    is_spelling = error.kind.name in ("pattern", "minLength", "maxLength")
    return is_spelling and STAND_IN in str(error.instance)


def _wants_scalar(error: ValidationError) -> bool:
    """Return whether a call could satisfy the rule: it gives text, never a structure."""
    return error.kind.name != "type" or not set(error.kind.value) <= {"array", "object", "null"}


def texts_with_calls(node: Json, keys: Keys) -> Iterator[tuple[Keys, str]]:
    """Yield each key and string that may hold a call, with the keys that lead to it."""
    for key, child in node.items() if type(node) is dict else enumerate(node):
        if type(key) is str and "@" in key:
            yield (*keys, key), key
        if type(child) is str:
            if "@" in child:
                yield (*keys, key), child
        elif type(child) in (dict, list):
            yield from texts_with_calls(child, (*keys, key))


def explain(error: ValidationError, schema: Schema) -> str:
    """Say plainly which rule of the schema a value breaks."""
    rule, wanted, found = error.kind.name, error.kind.value, error.instance
    owner = _owner_of_rule(error, schema)
    known = owner.get("properties", {})
    match rule:
        case "type" if found is None:
            return "it has no value: give it one, or remove it"
        case "type":
            written = owner.get("type")
            kinds = written if isinstance(written, list) else wanted
            return f"expected {' or '.join(_TYPE_NAMES[k] for k in kinds)}, not {_brief(found)}"
        case "required" if error.schema_path[-1] == "dependentRequired" and isinstance(found, dict):
            needs = owner.get("dependentRequired", {})
            key = next((key for key in needs if key in found and wanted in needs[key]), "it")
            return f'"{key}" has no effect without "{wanted}"'
        case "not" if isinstance(wanted, dict) and list(wanted) == ["required"]:
            return (
                f"{' and '.join(map(json.dumps, wanted['required']))} do not go together: keep one"
            )
        case "required" if isinstance(found, dict):
            near = nearest(wanted, found.keys() - known.keys())
            return f'"{wanted}" is missing' + (f": is {near!r} meant for it?" if near else "")
        case "enum":
            return f"expected one of {', '.join(map(json.dumps, wanted))}, not {_brief(found)}"
        case "additionalProperties":
            return unknown("key", wanted[0], known)
        case "format":
            return format_error(wanted, found) or error.message[:300]
        case "minLength" | "minItems" if wanted == 1:
            return "it cannot be empty"
        case "pattern" if owner.get("examples"):
            return f"write it like {json.dumps(owner['examples'][0])}, not {_brief(found)}"
        case "maxLength":
            return f"it is longer than {wanted} characters"
    options = owner.get(rule, ()) if rule in ("anyOf", "oneOf") else ()
    if options and all(list(option) == ["required"] for option in options):
        keys = ", ".join(json.dumps(" and ".join(option["required"])) for option in options)
        return f"it needs {'exactly ' * (rule == 'oneOf')}one of {keys}"
    return error.message[:300]


def _owner_of_rule(error: ValidationError, schema: Any) -> Any:
    """Return the part of the schema that holds the broken rule."""
    try:
        for key in error.schema_path[:-1]:
            schema = schema[key]
    except (LookupError, TypeError):  # the path starts at a part that has an `$id` of its own
        return {}
    return schema if isinstance(schema, Mapping) else {}


def _brief(value: Json) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else f"{text[:39]}…"
