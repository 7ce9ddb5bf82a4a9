"""The documents of chains and monitors: masked to be shown, and unmasked again after an edit."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from runner.expressions.secrets import MASK, Secrets
from runner.expressions.values import Json
from runner.plan.source.positions import Place, Source
from runner.sdk.plugin import Keys

_Likeness: TypeAlias = Callable[[Json, Json], bool]

_MASK = re.escape(MASK)
_IN_PLACE_OF_A_SECRET = re.compile(
    rf"^\s*((Bearer|Basic|Token) )?{_MASK}\s*$|:{_MASK}@|={_MASK}($|[\s&;])"
)


def masked(secrets: Secrets, document: Json) -> Json:
    """Return a document without its secrets. Its keys and ids stay, as edits go by them."""
    shown = secrets.mask_all(document, lambda _: False)
    pairs = zip(_with_ids(shown), _with_ids(document), strict=True)
    for copy, original in pairs:
        copy["id"] = original["id"]
    return shown


def unmasked(edited: Json, stored: Json, secrets: Secrets) -> tuple[Json, list[Keys]]:
    """Return an edited document with the stored one's secrets put back.

    The second result has the places whose masks stand for no secret that can be told.
    """
    doubtful: list[Keys] = []

    def restore(node: Json, before: Json, keys: Keys) -> Json:
        if isinstance(node, dict):
            known = before if isinstance(before, dict) else {}
            return {key: restore(one, known.get(key), (*keys, key)) for key, one in node.items()}
        if isinstance(node, list):
            earlier = _counterparts(node, before if isinstance(before, list) else [])
            return [restore(one, earlier.get(at), (*keys, at)) for at, one in enumerate(node)]
        if not isinstance(node, str) or MASK not in node:
            return node
        if (text := _unmasked_text(node, before, secrets)) is None:
            doubtful.append(keys)
        return node if text is None else text

    return restore(edited, stored, ()), doubtful


def _unmasked_text(edited: str, stored: Json, secrets: Secrets) -> str | None:
    """Return what a text with `***` in it stands for, or None if that cannot be told."""
    if isinstance(stored, str):
        shown = secrets.mask(stored)
        if edited == shown or (edited == MASK and shown == stored):
            return stored
        if shown != stored:
            if not shown.count(MASK) == edited.count(MASK) == 1:
                return None
            start, end = shown.split(MASK)  # the text around it was edited
            return edited.replace(MASK, stored[len(start) : len(stored) - len(end)])
        if MASK not in stored and _fits(edited, stored):
            return None  # a secret that was known when it was shown, and is not now
    return None if _IN_PLACE_OF_A_SECRET.search(edited) else edited


def copied_masks(document: Json, others: Iterable[Json], secrets: Secrets) -> list[Keys]:
    """Return the places where a document has a text of another document as it is shown masked."""
    starred = [(keys, text) for keys, text in _texts(document) if MASK in text]
    if not starred:
        return []
    shown = {
        hidden
        for other in others
        for _, text in _texts(other)
        if (hidden := secrets.mask(text)) != text
    }
    return [keys for keys, text in starred if text in shown]


def path_of(document: Json, keys: Keys) -> str:
    """Return keys as a problem spells them, such as `processes[run].exec`."""
    return Place(Source("", document), keys).describe()


def keys_at(document: Json, path: str, keys: Keys = ()) -> Keys:
    """Return the keys of the value at a problem's path, or of the nearest one above it."""
    found = (
        keys_at(document, path, (*keys, key))
        for key, _ in _children(Place(Source("", document), keys).value())
        if f"{path}.".startswith(tuple(path_of(document, (*keys, key)) + end for end in ".["))
    )
    return max(found, key=len, default=keys)


def _children(node: Json) -> Iterable[tuple[str | int, Json]]:
    if isinstance(node, dict):
        return node.items()
    return enumerate(node) if isinstance(node, list) else ()


def _texts(node: Json, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    if isinstance(node, str):
        yield keys, node
    for key, child in _children(node):
        yield from _texts(child, (*keys, key))


def _with_ids(document: Json) -> list[Json]:
    """Return the chain or monitor and its processes."""
    steps = [one for key in ("processes", "finally") for _, one in _children(document.get(key))]
    return [one for one in (document, *steps) if isinstance(one, dict) and "id" in one]


def _counterparts(edited: list[Json], stored: list[Json]) -> dict[int, Json]:
    """Return the stored item that each edited item was, by its index, where there is no doubt."""
    if _fits(edited, stored):
        return dict(enumerate(stored))
    found: dict[int, Json] = {}
    new, old = dict(enumerate(edited)), dict(enumerate(stored))
    # An item's id narrows the search, so that a list of thousands is not compared pair by pair.
    by_id: dict[str | None, tuple[list[int], list[int]]] = {}
    for side, items in enumerate((new, old)):
        for at, item in items.items():
            by_id.setdefault(_id_of(item), ([], []))[side].append(at)

    def pair_up(left: list[int], right: list[int], alike: _Likeness) -> None:
        fitting = {
            at: [was for was in right if was in old and alike(new[at], old[was])]
            for at in left
            if at in new
        }
        for at, candidates in fitting.items():
            if candidates and all(stored[was] == stored[candidates[0]] for was in candidates):
                found[at] = stored[candidates[0]]
                del new[at]
                old.pop(candidates[0], None)

    for left, right in by_id.values():
        pair_up(left, right, _fits)
        if sum(at in new for at in left) == 1:  # it is the one that was edited
            pair_up(left, right, lambda *_: True)
    pair_up([at for at in new if MASK in str(new[at])], list(old), _fits_but_for_id)
    return found


def _id_of(item: Json) -> str | None:
    return item["id"] if isinstance(item, dict) and isinstance(item.get("id"), str) else None


def _fits_but_for_id(edited: Json, stored: Json) -> bool:
    is_named = _id_of(edited) and _id_of(stored)
    return bool(is_named) and _fits(edited | {"id": ""}, stored | {"id": ""})


def _fits(edited: Json, stored: Json) -> bool:
    """Return whether the edited value is the stored one, with any parts of its texts masked."""
    if isinstance(edited, dict) and isinstance(stored, dict):
        return edited.keys() == stored.keys() and all(_fits(edited[k], stored[k]) for k in edited)
    if isinstance(edited, list) and isinstance(stored, list):
        return len(edited) == len(stored) and all(map(_fits, edited, stored))
    if not (isinstance(edited, str) and isinstance(stored, str) and MASK in edited):
        return bool(edited == stored)
    first, *middle, last = edited.split(MASK)
    at = len(first)
    for piece in middle:  # each mask hides one character or more
        if (at := stored.find(piece, at + 1)) < 0:
            return False
        at += len(piece)
    return stored.startswith(first) and stored.endswith(last) and at < len(stored) - len(last)
