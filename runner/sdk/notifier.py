"""Notifiers: how people hear of events."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, ClassVar

from runner.expressions.values import Json
from runner.sdk.plugin import Parameters, Plugin


async def _forget(state: Mapping[str, Json]) -> None:
    return


@dataclass(frozen=True, slots=True)
class Notice:
    """One notification. Secrets are masked in all of it but the notifier's `addressing` keys."""

    event: str
    """`on_fail`, `on_end`..."""
    parameters: Parameters
    """Evaluated. Strings may hold outside data: see `pieces`."""
    title: str
    """What happened, in one line."""
    message: str
    """The `message` parameter, or else the title, the reason and a link to the run."""
    facts: Mapping[str, Json]
    """For machines: `id` (the same on each try), `event`, `at`, and where they apply `chain`,
    `process`, `run_id`, `url` and `error`."""
    render: Callable[[str], str]
    """Evaluates a template of the author's, with the parameters added to the run's values."""
    files: Sequence[Callable[[], BinaryIO]] = ()
    """For each path under the notifier's `file_key`, what opens the file as it was at the event.
    It raises `OSError` or `ValueError` if that file is not to be had."""
    state: Mapping[str, Json] = field(default_factory=dict)
    """What earlier tries have saved."""
    save: Callable[[Mapping[str, Json]], Awaitable[None]] = _forget
    """Stores keys of `state`, so that another try need not repeat a step that is done."""
    faults: list[str] = field(default_factory=list)
    """Add what was left out of a notification that did go out. Its run shows these."""

    @property
    def message_or_title(self) -> str:
        """The message, or the title if the message is blank, which chat services refuse."""
        return self.message if str.strip(self.message) else self.title


class UndeliverableError(Exception):
    """A failure that trying again will not mend, such as a rejected address or token."""


class RetryLaterError(Exception):
    """A failure for which the service says when to try again.

    Nothing more is sent to that destination until then.
    """

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Notifier(Plugin, ABC):
    """The base class of plugins that deliver notifications.

    One instance serves every notification of its type, so it may keep a client.
    """

    addressing: ClassVar[tuple[str, ...]] = ()
    """Parameters that say where to send and as whom. They arrive unmasked."""
    destination_keys: ClassVar[tuple[str, ...] | None] = None
    """Parameters that tell one channel from another. By default, those of `addressing`.

    Each destination has its own order, pace and retries.
    """
    file_key: ClassVar[str | None] = None
    """The parameter that names files to attach: one path, or objects that may have a `path`."""
    data_key: ClassVar[str | None] = None
    """The parameter that a program will read. A secret that the author puts in it is sent."""

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        """Raise `ValueError` at load for parameters that are wrong, as `Executor.check` does."""
        return

    @abstractmethod
    async def send(self, notice: Notice) -> None:
        """Deliver it. After an exception it is sent again later, unless that is an
        `UndeliverableError` or the refusal of an outside value by `authored` or `encoding`.
        """

    async def close(self) -> None:
        return


def attached_paths(written: Json) -> list[str]:
    """Return the paths in the value of a notifier's `file_key`."""
    if isinstance(written, str):
        return [written]
    return [one["path"] for one in written or () if "path" in one]
