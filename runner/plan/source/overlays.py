"""Laying one config over another, as `-c A -c B` asks."""

from collections.abc import Callable, Sequence

from runner.expressions.values import Json
from runner.plan.source.positions import Place, Source
from runner.sdk.plugin import Keys

_ENTRIES = (("executors",), ("notifiers",), ("triggers",), ("circuits",), ("general", "servers"))
"""The lists whose entries merge by id. Any other list replaces the one under it."""
_APPENDED = ("global_values",)
_REPLACED = ("general", "plan")


def overlaid(layers: Sequence[Place], plugin_of: Callable[[str, str], object]) -> Place:
    """Return the config that these make, each laid over those before it.

    `plugin_of` takes a kind and a type, and gives equal results for the spellings of one type.
    """
    if len(layers) == 1:
        return layers[0]
    origins: dict[Keys, Place] = {}

    def origin(keys: Keys) -> Place:
        known = next(at for at in range(len(keys), -1, -1) if keys[:at] in origins)
        return origins[keys[:known]].below(keys[known:])

    def merge(places: Sequence[Place], keys: Keys) -> Json:
        places = _not_replaced(places, keys, plugin_of)
        origins[keys], top = places[-1], places[-1].value()
        if len(places) == 1:
            return top
        if isinstance(top, list):
            entries = _entries(places, by_id=keys != _APPENDED)
            return [merge(entry, (*keys, index)) for index, entry in enumerate(entries)]
        children: dict[str, list[Place]] = {}
        for place in places:
            for key, child in place.value().items():
                is_null = child is None and not place.source.is_left_blank((*place.keys, key))
                if is_null and place is not places[0]:
                    children.pop(key, None)
                else:
                    children.setdefault(key, []).append(place / key)
        return {key: merge(written, (*keys, key)) for key, written in children.items()}

    return Place(Source(layers[0].source.name, merge(layers, ()), origin))


def _not_replaced(
    places: Sequence[Place], keys: Keys, plugin_of: Callable[[str, str], object]
) -> Sequence[Place]:
    """Return the last of these versions of a value, and those before it that it merges with."""
    first = 0
    for at in range(1, len(places)):
        under, over = places[at - 1].value(), places[at].value()
        if isinstance(under, list) and isinstance(over, list):
            merges = bool(over) and keys in (*_ENTRIES, _APPENDED)
        elif isinstance(under, dict) and isinstance(over, dict):
            # An entry of another type has no use for the parameters of the first.
            types = {one.value().get("type") for one in places[first : at + 1] if _has_type(one)}
            if keys[:-1] in _ENTRIES and len(types) > 1:
                merges = len({plugin_of(str(keys[0]).removesuffix("s"), one) for one in types}) == 1
            else:
                merges = keys != _REPLACED
        else:
            merges = False
        first = first if merges else at
    return places[first:]


def _has_type(entry: Place) -> bool:
    return isinstance(entry.value().get("type"), str)


def _entries(lists: Sequence[Place], *, by_id: bool) -> list[list[Place]]:
    """Return the versions of each entry. An id twice in one file stays twice, to be reported."""
    entries: list[list[Place]] = []
    for place in lists:
        earlier = {_id_of(versions[0]): versions for versions in entries}
        for entry in (place / index for index in range(len(place.value()))):
            if by_id and _id_of(entry) and (versions := earlier.pop(_id_of(entry), None)):
                versions.append(entry)
            else:
                entries.append([entry])
    return entries


def _id_of(entry: Place) -> str | None:
    match entry.value():
        case {"id": str(own_id)}:
            return own_id
    return None
