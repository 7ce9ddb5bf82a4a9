"""Reaching into a value by a path with dots, such as `commits.0.id`."""

import contextlib

from runner.expressions.data import parse_json
from runner.expressions.values import Json, Outside, Text, Value, is_outside, lone, show

_MISSING = object()


def reach(value: Value, path: str) -> Value:
    """Return the part of a value at a path with its marks, or None. Null gives empty text.

    The path also leads into text that is a JSON object or array.
    """
    node, source = value, None
    keys = path.split(".")
    while keys:
        node, source = _opened(node, source)
        is_one_key = isinstance(node, dict) and ".".join(keys) in node
        key, keys = (".".join(keys), []) if is_one_key else (keys[0], keys[1:])
        if (node := _child(node, key)) is _MISSING:
            return None
    if source is None:
        return "" if node is None else node
    is_json = source.is_json and isinstance(node, list)
    return Outside(node, is_secret=source.is_secret, is_json=is_json, folders=source.folders)


def keys_at(value: Value) -> list[str]:
    """Return the keys that a path could take into a value."""
    node, _ = _opened(value, None)
    return list(map(show, node)) if isinstance(node, dict) else []


def _opened(node: Value, source: Outside | None) -> tuple[Json, Outside | None]:
    """Return a node as JSON, with the data that it is a part of."""
    node = lone(node)
    if isinstance(node, Text):
        node = Outside(show(node), is_secret=not is_outside(node))
    if isinstance(node, Outside):
        node, source = node.value, node
    if isinstance(node, str) and node.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            node = parse_json(node)
    return node, source


def _child(node: Json, key: str) -> Json:
    if isinstance(node, list) and key.isdecimal() and len(key) < 10 and int(key) < len(node):
        return node[int(key)]
    return node.get(key, _MISSING) if isinstance(node, dict) else _MISSING
