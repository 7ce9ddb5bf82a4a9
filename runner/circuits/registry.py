"""A set of named circuits."""

import builtins
from dataclasses import fields
from typing import Any

from runner.circuits.circuit import Circuit, Settings
from runner.circuits.storage import DatabaseStorage, MemoryStorage, Storage
from runner.plan.model import CircuitLimits
from runner.plan.problems import unknown

_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(CircuitLimits)} | {
    "exceptions": (Exception,),
    "forward_unknown_exceptions": True,
    "raise_on_opening": False,
    "notifiers": (),
}


class Circuits:
    """A registry of named circuits that share one storage."""

    def __init__(self, store: str | None = None, **defaults: Any) -> None:
        """Keep state in `store`, a `sqlite:` or `postgresql:` URL, or without one in memory."""
        self.defaults = defaults
        """Settings for the circuits registered from now on."""
        _settings(defaults)
        self._storage: Storage = DatabaseStorage(store) if store else MemoryStorage()
        self._circuits: dict[str, Circuit] = {}
        self._given: dict[str, dict[str, Any]] = {}

    def register(self, name: str, **settings: Any) -> Circuit:
        """Add a circuit. On a store, it goes on with the counters that are there."""
        if name in self._circuits:
            raise ValueError(f"circuit {name!r} is registered already")
        given = self.defaults | settings
        self._circuits[name] = Circuit(name, _settings(given), self._storage)
        self._given[name] = given
        return self._circuits[name]

    def update(self, name: str, **settings: Any) -> Circuit:
        """Change some settings, and clear the counters."""
        circuit, given = self.get(name), self._given.get(name, {}) | settings
        circuit.settings, self._given[name] = _settings(given), given
        circuit.reset()
        return circuit

    def unregister(self, name: str) -> None:
        self._storage.change(self.get(name).name, lambda _: {})
        del self._circuits[name], self._given[name]

    def get(self, name: str) -> Circuit:
        if name not in self._circuits:
            raise LookupError(unknown("circuit", name, self._circuits))
        return self._circuits[name]

    def list(self) -> builtins.list[str]:
        return [*self._circuits]

    def close(self) -> None:
        self._storage.close()


def _settings(given: dict[str, Any]) -> Settings:
    for key, value in given.items():
        if key not in _DEFAULTS:
            raise TypeError(unknown("setting", key, _DEFAULTS))
        if not _fits(key, value):
            raise TypeError(f"{key} cannot be {value!r}: its default is {_DEFAULTS[key]!r}")
    merged = _DEFAULTS | given
    return Settings(
        CircuitLimits.of(merged),
        tuple(merged["exceptions"]),
        merged["forward_unknown_exceptions"],
        merged["raise_on_opening"],
        tuple(merged["notifiers"]),
    )


def _fits(key: str, value: Any) -> bool:
    if key == "exceptions":
        return isinstance(value, list | tuple) and all(
            isinstance(one, type) and issubclass(one, BaseException) for one in value
        )
    if key == "notifiers":
        return isinstance(value, list | tuple) and all(map(callable, value))
    if isinstance(_DEFAULTS[key], bool):
        return isinstance(value, bool)
    if key.endswith("_count"):
        return type(value) is int and value >= 0
    return isinstance(value, str) or (type(value) in (int, float) and value >= 0)
