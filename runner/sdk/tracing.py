"""The spans of runs and attempts, as W3C `traceparent` values.

A span's id is derived from the run's or the attempt's, so every node names the same span, before
and after a restart, and nothing is kept but the `traceparent` of the run's caller.
"""

import hashlib
import os
import re
from functools import cache
from typing import NamedTuple

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")
_SWITCHES = (
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_TRACES_EXPORTER",
)


class Span(NamedTuple):
    """What identifies a span. `str` gives its `traceparent`."""

    trace_id: int
    span_id: int
    is_sampled: bool

    @classmethod
    def parse(cls, traceparent: str | None) -> "Span | None":
        found = _TRACEPARENT.fullmatch(traceparent or "")
        return found and cls(int(found[1], 16), int(found[2], 16), bool(int(found[3], 16) & 1))

    def __str__(self) -> str:
        return f"00-{self.trace_id:032x}-{self.span_id:016x}-{self.is_sampled:02x}"


@cache
def is_on() -> bool:
    """Whether the `OTEL_*` variables ask for traces."""
    return (
        any(map(_setting, _SWITCHES))
        and _setting("OTEL_TRACES_EXPORTER") != "none"
        and _setting("OTEL_SDK_DISABLED") != "true"
    )


def accepted(traceparent: str | None) -> str | None:
    """Return a caller's `traceparent` to keep with its run, or None if it is of no use."""
    return traceparent if is_on() and Span.parse(traceparent) else None


def of_run(run_id: str, caller: str | None) -> str | None:
    """Return the `traceparent` of a run's span, or None if tracing is off."""
    if not is_on():
        return None
    parent = Span.parse(caller)
    trace_id = parent.trace_id if parent else _derived_id(run_id, 16)
    return str(Span(trace_id, _derived_id(f"{run_id} {caller}", 8), _is_sampled(trace_id, parent)))


def of_attempt(run_id: str, caller: str | None, marker: str) -> str | None:
    """Return the `traceparent` of an attempt's span, or None if tracing is off."""
    run = Span.parse(of_run(run_id, caller)) if is_on() else None
    return run and str(run._replace(span_id=_derived_id(marker, 8)))


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _derived_id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=size).digest())


def _is_sampled(trace_id: int, parent: Span | None) -> bool:
    """Decide as the sampler in `OTEL_TRACES_SAMPLER` does."""
    sampler = _setting("OTEL_TRACES_SAMPLER") or "parentbased_always_on"
    if parent and sampler.startswith("parentbased_"):
        return parent.is_sampled
    if not sampler.endswith("traceidratio"):
        return not sampler.endswith("always_off")
    try:
        ratio = float(_setting("OTEL_TRACES_SAMPLER_ARG"))
    except ValueError:
        ratio = 1
    return trace_id % 2**64 < ratio * 2**64
