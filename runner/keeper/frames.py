"""Frames: what a node and its keeper send each other, and what the spool holds.

A keeper meets nodes of later releases. So a kind or a JSON key is only ever added, and a reader
passes over those that it does not know. Any other change needs a new `VERSION`.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

VERSION = 1
MAX_PASSED = 253
"""The descriptors that one message can carry."""

_HEADER = struct.Struct("!BIdI")

Frame = tuple[int, int, float, bytes]
"""Its kind, the number of its job, a time in epoch seconds, and its data."""


class Kind(IntEnum):
    """What a frame says. Zero is none, so the blank end of a torn file reads as its end."""

    # From the node
    ENVIRONMENT = 1
    """The variables that later jobs inherit."""
    SECRETS = 2
    """The spellings to `add` to, and `remove` from, those that are masked for later jobs."""
    STDIN = 3
    """The input of the job that is started next."""
    START = 4
    ATTACH = 5
    """Send the job's transcript from its beginning."""
    STOP = 6
    RELEASE = 7
    """Forget the job. It is not stopped."""
    DISMISS = 8
    """No node will ask for this keeper again, so it may remove its folder."""
    PING = 9
    """The keeper sends it back."""
    EXPECT = 10
    """So many commands are about to start. The count stands in place of a job's number."""

    # From the keeper, as its first frame
    HELLO = 16
    BUSY = 17
    """Another node is connected."""

    # In a job's transcript
    STDOUT = 32
    STDERR = 33
    ANSWER = 34
    """What the program wrote to descriptor 3."""
    MASKED = 35
    """The next frame had a secret, which is no longer known."""
    UNMASKED = 36
    """What the next frame said before it was masked. It is sent in place of MASKED."""
    GAP = 37
    """Output was dropped here, for the reason given."""
    EXIT = 38

    # In the ledger, which also has RELEASE
    HEADER = 48
    HELD = 49
    """A job's label. The node sends it just before START."""
    SPAWNED = 50


class Label(NamedTuple):
    """What a keeper tells the next node about a job."""

    marker: str
    executor: str = ""
    """The type of the executor that can finish it, if any can."""
    note: str = "null"
    """JSON, with its secrets masked."""

    def encode(self) -> bytes:
        return f"{self.marker}\n{self.executor}\n{self.note}".encode()

    @classmethod
    def decode(cls, data: bytes) -> "Label":
        return cls(*data.decode(errors="replace").split("\n", 2))


class Request(NamedTuple):
    """What starts a job."""

    label: Label
    fields: dict[str, Any]
    """As `Job.prepare` reads them."""
    stdin: bytes | None
    passed: Sequence[int]
    environment: Mapping[str, str]
    """Sent only if it is another object than the last time, as `spellings` is."""
    spellings: frozenset[bytes]


def pack(kind: int, job: int = 0, data: bytes | bytearray = b"", at: float = 0) -> bytes:
    return _HEADER.pack(kind, job, at, len(data)) + data


def pack_json(kind: int, job: int, data: object, at: float = 0) -> bytes:
    return pack(kind, job, json.dumps(data).encode(), at)


def parse(buffer: bytes | bytearray) -> tuple[list[Frame], int]:
    """Return the whole frames that begin the buffer, and how many bytes they take."""
    frames, start, size = [], 0, len(buffer)
    with memoryview(buffer) as view:
        while (body := start + _HEADER.size) <= size:
            kind, job, at, length = _HEADER.unpack_from(buffer, start)
            if not kind or body + length > size:
                break
            start = body + length
            frames.append((kind, job, at, view[body:start].tobytes()))
    return frames, start
