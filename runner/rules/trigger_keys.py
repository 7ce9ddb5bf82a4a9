"""Which of a chain's triggers is which after an edit, so that each keeps what it remembers.

A trigger's state and runs are stored under its key. The store lists the keys that a chain has had,
each with digests of what that trigger was, and a trigger takes the key of the one most like it.
"""

import zlib
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from runner.expressions.secrets import Secrets
from runner.expressions.values import Json, flatten
from runner.plan.model import TriggerEntry


class Identity(NamedTuple):
    """What a trigger is, as a digest of each of its parameters."""

    id: str
    type: str
    subject: list[int]
    """Of those that its plugin requires, such as the folder, the route or the schedule."""
    settings: list[int]
    is_in_plan: bool = True


def identity_of(entry: TriggerEntry, secrets: Secrets) -> Identity:
    required = entry.trigger.schema.get("required", ())
    subject, settings = list[int](), list[int]()
    for name, written in entry.written.items():
        leaves = flatten(written, name) if isinstance(written, dict | list) else {name: written}
        for path, leaf in leaves.items():
            (subject if name in required else settings).append(_digest(path, leaf, secrets))
    return Identity(entry.id, entry.type, sorted(subject), sorted(settings))


def assign(known: Mapping[str, Identity], wanted: Sequence[Identity]) -> list[str]:
    """Return a key for each trigger: that of the known one that it is, or a new one."""
    pairs = sorted(
        (-_likeness(old, new), index, position, key)
        for position, (key, old) in enumerate(known.items())
        for index, new in enumerate(wanted)
        if _may_be(old, new)
    )
    keys: dict[int, str] = {}
    for _, index, _, key in pairs:
        if index not in keys and key not in keys.values():
            keys[index] = key
    for index, new in enumerate(wanted):
        if index not in keys:
            spellings = (new.id if number == 1 else f"{new.id}#{number}" for number in count(1))
            keys[index] = next(k for k in spellings if k not in known and k not in keys.values())
    return [keys[index] for index in range(len(wanted))]


def renamed(known: Mapping[str, Identity], current: Mapping[str, Identity]) -> dict[str, str]:
    """Return the earlier key of each new trigger that has only been given another id."""
    left = {key: old for key, old in known.items() if key not in current and old.is_in_plan}
    earlier = {}
    for key, new in current.items():
        same = (one for one, old in left.items() if old._replace(id=new.id) == new)
        if key not in known and (found := next(same, None)):
            earlier[key] = found
            del left[found]
    return earlier


def _may_be(old: Identity, new: Identity) -> bool:
    """An edit may change anything. But one that was removed comes back only with its subject."""
    return (
        old.id == new.id and old.type == new.type and (old.is_in_plan or old.subject == new.subject)
    )


def _likeness(old: Identity, new: Identity) -> float:
    """The subject decides. The settings tell apart those with one subject."""
    return (
        1e6 * _overlap(old.subject, new.subject)
        + _overlap(old.settings, new.settings)
        + 1e-3 * old.is_in_plan
    )


def _overlap(one: list[int], other: list[int]) -> float:
    both = {*one, *other}
    return len(set(one) & set(other)) / len(both) if both else 1


def _digest(path: str, leaf: Json, secrets: Secrets) -> int:
    text = secrets.mask(leaf) if isinstance(leaf, str) and secrets.spellings else str(leaf)
    return zlib.crc32(f"{path}={text}".encode(errors="backslashreplace"))
