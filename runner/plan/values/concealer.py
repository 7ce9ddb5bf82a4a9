"""Keeping the config's secrets out of the store.

`defaults`, an inline plan and a circuit's notifiers become part of stored chains and notifications.
A secret that is written out in them is stored as a reference to its place in the config.
"""

import re
from collections.abc import Iterator, Mapping

from runner.expressions.secrets import Secrets
from runner.expressions.values import Json

_CALL = re.compile(r"@\w+\(")
_EVALUATED = ("exec", "notifications", "with", "for_each", "result", "custom_values", "run")


class Concealer:
    """Replaces each secret that is written out in the config with a `@GV` reference to it."""

    def __init__(self, config: Mapping[str, Json], secrets: Secrets) -> None:
        parts = {key: config.get(key) for key in ("defaults", "circuits")}
        parts["plan"] = config.get("general", {}).get("plan")
        self.values = {
            name: text
            for name, text in _texts(parts, "config")
            if "'" not in name and not _CALL.search(text) and secrets.mask(text) != text
        }
        """What each reference stands for. They are read as global values."""
        self._references = {text: f"@GV('{name}')" for name, text in self.values.items()}

    def parameters(self, node: Json) -> Json:
        """Conceal the secrets in JSON whose strings, but for an `id`, are all evaluated."""
        if isinstance(node, dict):
            return {k: child if k == "id" else self.parameters(child) for k, child in node.items()}
        if isinstance(node, list):
            return [self.parameters(child) for child in node]
        return self._references.get(node, node) if isinstance(node, str) else node

    def chain(self, document: Mapping[str, Json]) -> Mapping[str, Json]:
        """Conceal the secrets in the parts of a chain's document that are evaluated."""

        def conceal(owner: Mapping[str, Json]) -> dict[str, Json]:
            return {k: self.parameters(v) if k in _EVALUATED else v for k, v in owner.items()}

        if not self.values:
            return document
        sections = (key for key in ("processes", "finally") if key in document)
        return conceal(document) | {key: list(map(conceal, document[key])) for key in sections}


def _texts(node: Json, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        yield name, node
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _texts(child, f"{name}/{key}")
