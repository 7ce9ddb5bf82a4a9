"""The config's `global_values`."""

from collections.abc import Mapping

from runner.expressions.secrets import as_secret, is_secret_name
from runner.expressions.values import (
    Incomplete,
    Json,
    Origin,
    Outside,
    Value,
    flatten,
    has_secret,
    incomplete,
    join,
    to_json,
)


def read_global_values(evaluated: list[Mapping[str, Mapping[str, Json]]]) -> dict[str, Value]:
    """Return each value by its name, with its secrets marked."""
    return {
        f"{group}_{name}": _global_value(f"{group}_{name}", value)
        for groups in evaluated
        for group, values in groups.items()
        for name, value in values.items()
    }


def _global_value(name: str, written: Json) -> Value:
    leaves = flatten(written).values()
    missing = [one for leaf in leaves if isinstance(leaf, Incomplete) for one in leaf.missing]
    source = f"@GV('{name}')"
    return incomplete(_marked(_formatted(written, source), name, name), missing)


def _marked(value: Value, key: str, path: str) -> Value:
    """Return a value in which each text under a key like `password` is a secret."""
    if isinstance(value, dict):
        return {name: _marked(child, name, f"{path}.{name}") for name, child in value.items()}
    if isinstance(value, list):
        return [_marked(child, key, f"{path}.{at}") for at, child in enumerate(value)]
    value = value.value if isinstance(value, Incomplete) else value
    return as_secret(value, f"@GV('{path}')") if is_secret_name(key) else value


def _formatted(written: Json, source: str) -> Value:
    match written:
        case {"format": "json"}:
            text = to_json(written.get("value"))
            secret = Outside(text, is_secret=True, origin=Origin(source))
            return join([secret]) if has_secret(written) else text
        case {"format": "text", "value": list(items)}:
            quote, delimiter = written.get("quotechar"), written.get("delimiter")
            return join([part for one in items for part in (delimiter, quote, one, quote)][1:])
        case {"format": "text"}:
            return written.get("value")
    return written
