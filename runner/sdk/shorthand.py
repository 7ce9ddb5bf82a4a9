"""Shorthands: short ways to write a chain. See docs/reference/extending/shorthands.md."""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, TypeAlias

from runner.expressions.values import Json
from runner.sdk.plugin import Keys, Plugin
from runner.sdk.schema import Schema
from runner.sdk.trigger import Trigger

FindTrigger: TypeAlias = Callable[[str], type[Trigger] | None]


class Expansion(NamedTuple):
    """The chain that a short entry stands for."""

    entry: dict[str, Json]
    """The entry with its defaults filled in, as listings show it."""
    chain: dict[str, Json]
    """The chain as a plan would write it. runner checks it like any other."""
    defaults: Mapping[str, Json]
    """What the chain takes in place of the config's `defaults`."""
    locate: Callable[[Keys], Keys]
    """Maps keys of `chain` to keys of the entry, so that a mistake is reported where it is."""


class Shorthand(Plugin):
    """A plugin that writes the entries of one `type`, `chain` or `monitor`, from a few settings.

    `runner add` and `runner update` use `blank` and `set_option`. A monitor is not written as a
    chain, so loading one also uses `schema`, `defaults_schema` and `expand`.
    """

    blank: ClassVar[Mapping[str, Json]] = {}
    """What a new entry holds besides its id."""
    defaults_schema: ClassVar[Schema] = {"type": "object"}
    """JSON Schema of the config's `defaults` for this type."""

    @classmethod
    def set_option(cls, entry: dict[str, Json], name: str, value: Json) -> None:
        """Write one command-line option into an entry: `--alert-after` is `alert_after`.

        This handles the options that involve no plugin. Raise `InvalidError` to refuse one.
        """
        if name == "alert_after":
            entry.setdefault("alerts", {})["after_failures"] = value
        else:
            entry["worker_group" if name == "group" else name] = value

    @classmethod
    def exec_of(cls, script: str) -> dict[str, Json]:
        """Return the `exec` that a process's `run` is short for. Only `chain` is asked."""
        raise NotImplementedError

    def __init__(self, config: Mapping[str, Json], find_trigger: FindTrigger) -> None:
        """Prepare for one load. `find_trigger` returns the trigger class of a type name."""
        self.config = config
        self.find_trigger = find_trigger

    def expand(self, entry: dict[str, Json]) -> Expansion:
        """Return the chain for an entry that fits `schema`. Equal input must give equal output."""
        raise NotImplementedError
