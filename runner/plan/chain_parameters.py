"""A chain's `parameters`: reading them, and converting and checking the values given for them."""

import contextlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.expressions.data import parse_json
from runner.expressions.parser import Language
from runner.expressions.template import Compiled
from runner.expressions.values import Json, as_number
from runner.plan.problems import Problem, unknown
from runner.plan.schema.checker import explain
from runner.plan.values.names import is_built_in
from runner.sdk.errors import InvalidError
from runner.sdk.helpers.parameter_schema import KEYWORDS_BY_TYPE, TYPES
from runner.sdk.plugin import ParameterError
from runner.sdk.schema import Schema
from runner.sdk.validation import Validator

_NAME = re.compile(r"[^\W\d][\w-]*")
_TYPE_OF = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


class InvalidParametersError(InvalidError, ValueError):
    """The values given for a run do not fit. The `path` of each problem is a parameter's name."""

    def __init__(self, messages: Mapping[str, str], *, names_them: bool = False) -> None:
        self.problems = [Problem("", None, name, text) for name, text in messages.items()]
        named = (f"parameter {name}: {text}" for name, text in messages.items())
        super().__init__("; ".join(messages.values() if names_them else named))


@dataclass(frozen=True, slots=True)
class Parameter:
    """One entry of a chain's `parameters`."""

    schema: Schema
    """As written, with the `type` that its other keywords imply if it names none."""
    default: Compiled = field(compare=False)
    validator: Validator = field(compare=False)

    @property
    def is_required(self) -> bool:
        return "default" not in self.schema

    @property
    def is_secret(self) -> bool:
        return bool(self.schema.get("secret"))

    def may_take(self, other: "Parameter") -> bool:
        """Whether another chain's parameter may hand its value to this one, which might show it."""
        return self.is_secret or not other.is_secret

    def is_blank(self, given: Json) -> bool:
        """Whether a value counts as not given: null, or an empty box where text cannot fit."""
        kinds = _types(self.schema)
        return given is None or (given == "" and bool(kinds) and "string" not in kinds)

    def accept(self, given: Json, *, hides_value: bool = False) -> Json:
        """Return a value with its text converted. Raises `ValueError` if it does not fit."""
        value = _converted(given, self.schema)
        try:
            errors = self.validator.errors(value)
        except ValueError:
            raise ValueError("it is not valid Unicode text") from None
        if not errors:
            return value
        if hides_value or self.is_secret:
            raise ValueError(f'it does not fit its "{errors[0].kind.name}"')
        message = explain(errors[0], self.schema).replace(" in double quotes", "")
        where = ".".join(map(str, errors[0].instance_path))
        raise ValueError(f"at {where}: {message}" if where else message)

    def is_listed(self, value: Json) -> bool:
        """Whether an accepted value can only be made of what the author wrote in the schema."""
        return _is_listed(value, self.schema)


def read_parameters(written: Mapping[str, Json], language: Language) -> Mapping[str, Parameter]:
    """Build the parameters of a checked chain document. Raises `ParameterError`."""
    parameters = {}
    for name, schema in written.items():
        try:
            if not _NAME.fullmatch(name):
                raise ValueError(
                    "a name may have only letters, digits, _ and -, and cannot start with a digit"
                )
            if is_built_in(name):
                raise ValueError("runner supplies a value of this name: choose another")
            parameters[name] = _read(schema, language)
        except ParameterError as error:
            raise ParameterError(str(error), "parameters", name, *error.keys) from None
        except ValueError as error:
            raise ParameterError(str(error), "parameters", name) from None
    return parameters or written


def check_arguments(
    parameters: Mapping[str, Parameter], written: Mapping[str, Json], language: Language
) -> None:
    """Raise `ParameterError` for what can be seen to be wrong with a `with` before any run."""
    for name in written:
        if name not in parameters:
            hint = "add it to the parameters of the chain that is called"
            raise ParameterError(unknown("parameter", name, parameters, hint), name)
    check_literals(parameters, written, language)
    for name, parameter in parameters.items():
        if parameter.is_required and name not in written:
            raise ParameterError(f'"{name}" is missing, and that parameter has no default')


def check_literals(
    parameters: Mapping[str, Parameter], written: Mapping[str, Json], language: Language
) -> None:
    """Raise `ParameterError` for a parameter's value that holds no call and does not fit."""
    for name, value in written.items():
        if name in parameters and value is not None and language.compile(value) == value:
            try:
                parameters[name].accept(value)
            except ValueError as error:
                raise ParameterError(str(error), name) from None


def _read(schema: dict[str, Json], language: Language) -> Parameter:
    if isinstance(schema.get("required"), bool):
        message = 'a parameter is required unless it has a "default", which may be null'
        raise ParameterError(message, "required")
    for kind in _types(schema):
        if kind not in TYPES:
            raise ParameterError(unknown("type", kind, TYPES), "type")
    if "type" not in schema and (implied := _implied_types(schema)):
        schema = {"type": implied if implied[1:] else implied[0], **schema}
    try:
        validator = Validator(schema)
    except ValueError as error:
        keys = getattr(error, "instance_path", ())
        raise ParameterError(str(error).partition("\n")[0][:300], *keys) from None
    for index, option in enumerate(schema.get("enum", ())):
        for broken in validator.errors(option):
            raise ParameterError(explain(broken, schema), "enum", index)
    default = schema.get("default")
    parameter = Parameter(schema, language.compile(default), validator)
    check_literals({"default": parameter}, {"default": default}, language)
    return parameter


def _types(schema: Schema) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else kinds


def _implied_types(schema: Schema) -> list[str]:
    """Return the types that a schema is about. Any text would pass a `minimum` by itself."""
    if "enum" in schema or "const" in schema:
        return []
    implied = [kind for kind, names in KEYWORDS_BY_TYPE.items() if schema.keys() & set(names)]
    of_default = _TYPE_OF.get(type(schema.get("default")))
    return implied or ([of_default] if of_default else [])


def _converted(value: Json, schema: Json) -> Json:
    """Return a value in which text has become the type that the schema asks for, if it can."""
    if not isinstance(schema, Mapping):
        return value
    if isinstance(value, str):
        value = _from_text(value, schema)
    if isinstance(value, list):
        return [_converted(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {key: _converted(child, known.get(key)) for key, child in value.items()}
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and "integer" in _types(schema) else value


def _from_text(text: str, schema: Schema) -> Json:
    kinds = _types(schema)
    if options := schema.get("enum", [schema["const"]] if "const" in schema else ()):
        kinds = ["string"] if text in options else [_TYPE_OF.get(type(one), "") for one in options]
    if "string" in kinds:
        return text
    if "boolean" in kinds and (word := text.strip().lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    if {"integer", "number"} & set(kinds) and (number := as_number(text)) is not None:
        return number if math.isfinite(number) else text
    if {"array", "object"} & set(kinds) and text.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return parse_json(text)
    elif "array" in kinds and "," in text:
        raise ValueError(
            'text with a comma could be one item or several: write the list as ["a", "b"]'
        )
    elif "array" in kinds and text:  # a form field or query parameter that is not repeated
        return [text]
    return text


def _is_listed(value: Json, schema: Json) -> bool:
    if not isinstance(schema, Mapping):
        return False
    if "enum" in schema or "const" in schema:
        return True
    is_uniform_list = isinstance(value, list) and "prefixItems" not in schema
    return is_uniform_list and all(_is_listed(item, schema.get("items")) for item in value)
