"""Keys that a schema does not know, and whether one was meant as a setting."""

import re
from collections.abc import Collection, Mapping

from runner.expressions.values import Json
from runner.plan.schema.config import GENERAL, config_schema
from runner.plan.schema.plan import CHAIN, PLAN, PROCESS
from runner.sdk.plugin import Keys
from runner.sdk.schema import Schema

OWN_PREFIX = "x-"
"""Starts a key that is the author's own, such as one that holds YAML anchors."""

_OWNERS = {
    "a process": PROCESS,
    "a chain": CHAIN,
    "the plan": PLAN,
    "the config": config_schema({}),
    "the config's general": GENERAL,
}
_NOT_SETTINGS = ("$schema", "id", "name", "description", "meta", "runnerty.io")
_USUAL_ELSEWHERE = {
    **dict.fromkeys(
        ("depends", "dependson", "dependencies", "needs", "after"),
        ("depends_process", "depends_chains"),
    ),
    **dict.fromkeys(("if", "when", "condition"), ("depends_process",)),
    **dict.fromkeys(("retry", "maxretries"), ("retries",)),
    **dict.fromkeys(("steps", "tasks"), ("processes",)),
    **dict.fromkeys(("schedule", "cron"), ("triggers", "schedule")),
    **dict.fromkeys(("notify", "onfail", "onend"), ("notifications",)),
    "enabled": ("disable",),
    "params": ("parameters",),
}
"""What other schedulers call a setting, with how the keys that do its job here begin."""
_MIN_LENGTH_CUT_SHORT = 3
_MIN_LENGTH_FOR_ONE_SLIP = 4
_MIN_LENGTH_FOR_TWO_SLIPS = 9


def unknown_keys(node: Json, schema: Schema) -> list[tuple[Keys, Mapping[str, Schema]]]:
    """Return the way to each unknown or `deprecated` key, with the keys that are known there."""
    found: list[tuple[Keys, Mapping[str, Schema]]] = []
    if type(node) is dict:
        known, others = schema.get("properties", {}), schema.get("additionalProperties")
        for key, child in node.items():
            child_schema = known.get(key, others)
            if type(child_schema) is not dict:
                if child_schema is None and known and not key.startswith(OWN_PREFIX):
                    found.append(((key,), known))
            elif "deprecated" in child_schema and child_schema["deprecated"] and key in known:
                found.append(((key,), known))
            elif type(child) is not str and (below := unknown_keys(child, child_schema)):
                found += [((key, *keys), there) for keys, there in below]
    elif type(node) is list and isinstance(items := schema.get("items"), dict) and items:
        for index, child in enumerate(node):
            if below := unknown_keys(child, items):
                found += [((index, *keys), there) for keys, there in below]
    return found


def advice_on(keys: Keys, known: Collection[str]) -> str | None:
    """Return what to write instead, if the last key is a mistyped or misplaced setting."""
    key = str(keys[-1])
    if key in _NOT_SETTINGS or key.startswith(("_", "#", "/")):  # how people comment a key out
        return None
    starts = _USUAL_ELSEWHERE.get(_plain(key), ())
    usual = (one for start in starts for one in sorted(known) if one.startswith(start))
    if meant := next(usual, None) or near_miss(key, known):
        return f"did you mean {meant!r}?"
    owners = " or ".join(name for name in _owners_near(keys) if key in _OWNERS[name]["properties"])
    return f"it has no effect here, but is a key of {owners}" if owners else None


def _owners_near(keys: Keys) -> Collection[str]:
    """Return whose key may have slipped here. Runnerty's plugins had a `timezone` of their own."""
    if "exec" in keys[:-1]:
        return ("a process",)
    return () if {"executors", "notifiers", "notifications"} & set(keys[:-1]) else _OWNERS


def near_miss(key: str, known: Collection[str]) -> str | None:
    """Return the known key that this one is a slip or two of the hand from, or is short for."""
    plain = _plain(key)
    for slips, min_length in enumerate((1, _MIN_LENGTH_FOR_ONE_SLIP, _MIN_LENGTH_FOR_TWO_SLIPS)):
        for option in known:
            other = _plain(option)
            # In a short word, only swapped letters are surely a slip: `ssl` is not `ssh`.
            is_telling = max(len(plain), len(other)) >= min_length or sorted(plain) == sorted(other)
            if is_telling and _is_within(plain, other, slips):
                return option
    is_long_enough = len(plain) >= _MIN_LENGTH_CUT_SHORT
    return next((one for one in known if is_long_enough and _plain(one).startswith(plain)), None)


def _plain(key: str) -> str:
    return re.sub(r"[-_\s]", "", key.lower())


def _is_within(one: str, other: str, slips: int) -> bool:
    """Return whether that many letters added, dropped, changed or swapped make them equal."""
    if one == other:
        return True
    if not slips or abs(len(one) - len(other)) > slips:
        return False
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within(*rest, slips - 1) for rest in rests)
