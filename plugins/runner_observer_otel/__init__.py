"""Sends a span for each run and attempt to an OpenTelemetry collector.

See docs/reference/alerts/tracing.md.
"""

import asyncio
from typing import TYPE_CHECKING

from runner.sdk import AttemptEvent, Observer, RunEvent, check_installed, hookimpl, tracing

if TYPE_CHECKING:
    from runner_observer_otel.export import Exporter


class TracingObserver(Observer):
    """Turns each end into a whole span, so it does not matter which node saw the start."""

    def __init__(self) -> None:
        self._exporter: Exporter | None = None

    async def on_event(self, event: RunEvent | AttemptEvent) -> None:
        if event.status not in ("queued", "running"):
            self._exporter = self._exporter or await asyncio.to_thread(_make_exporter)
            self._exporter.send(event)

    async def close(self) -> None:
        if self._exporter:
            await asyncio.to_thread(self._exporter.close)


def _make_exporter() -> "Exporter":
    """It blocks: the libraries are slow to import."""
    from runner_observer_otel.export import Exporter

    return Exporter()


@hookimpl
def runner_observers() -> list[type[Observer]]:
    if not tracing.is_on():
        return []
    check_installed("opentelemetry.sdk", "otel")
    check_installed("opentelemetry.exporter.otlp.proto.http", "otel")
    return [TracingObserver]
