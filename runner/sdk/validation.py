"""The one judge of whether data fits a JSON Schema, for plans, requests and the test kit."""

import json
from collections.abc import Callable
from functools import partial

import jsonschema_rs

from runner.expressions.values import Json
from runner.sdk.schema import Schema
from runner.timing.durations import parse_duration, parse_size
from runner.timing.instants import parse_zone

_FORMATS: dict[str, Callable[[str], object]] = {
    "runner-duration": parse_duration,
    "runner-size": parse_size,
    "runner-zone": parse_zone,
}


class Validator:
    """A compiled schema. It checks `format`, and never fetches a `$ref`."""

    def __init__(self, schema: Schema) -> None:
        """Raises `jsonschema_rs.ValidationError`, a `ValueError`, if the schema itself is wrong."""
        self.schema = schema
        self._compiled = jsonschema_rs.Draft202012Validator(
            dict(schema),
            formats={name: partial(_has_format, name) for name in _FORMATS},
            validate_formats=True,
            offline=True,
        )

    def errors(self, data: Json) -> list[jsonschema_rs.ValidationError]:
        """Return each rule that the data breaks. Raises `ValueError` if it is not JSON."""
        try:
            return [] if self._compiled.is_valid(data) else list(self._compiled.iter_errors(data))
        except ValueError:  # the library takes no subclass of `str`, which marked text is
            return list(self._compiled.iter_errors(json.loads(json.dumps(data))))

    def check(self, data: Json) -> None:
        """Raise `ValueError` for the first rule that the data breaks."""
        for error in self.errors(data):
            where = ".".join(map(str, error.instance_path))
            raise ValueError(f"{where}: {error.message}" if where else error.message)


def format_error(name: str, value: Json) -> str | None:
    """Return why a text does not have one of runner's own formats, such as a duration."""
    try:
        if isinstance(value, str) and name in _FORMATS:
            _FORMATS[name](value)
    except ValueError as error:
        return str(error)
    return None


def _has_format(name: str, value: Json) -> bool:
    return format_error(name, value) is None
