"""Events as OpenTelemetry spans, and their way to the collector."""

import os
from importlib.metadata import entry_points

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from runner.sdk import AttemptEvent, RunEvent, tracing

_SCOPE = InstrumentationScope("runner")
_FAILURES = ("failed", "killed", "timeout", "lost")
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_QUEUE_SIZE = 32_768


class Exporter:
    """Queues spans, which the library's own thread sends in batches."""

    def __init__(self) -> None:
        self._resource = Resource.create({"service.name": "runner"}).merge(
            OTELResourceDetector().detect()
        )
        # The library's 2,048 would drop spans when a wide run ends.
        size = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _QUEUE_SIZE
        names = (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").lower().split(",")
        self._processors = [BatchSpanProcessor(_exporter(name.strip()), size) for name in names]

    def send(self, event: RunEvent | AttemptEvent) -> None:
        attributes = {
            "runner.chain.id": event.chain_id,
            "runner.run.id": event.run_id,
            "runner.status": event.status,
            "runner.trigger": event.trigger,
        }
        name, parent = event.chain_id, event.traceparent
        own = tracing.of_run(event.run_id, parent)
        if isinstance(event, AttemptEvent):
            name, parent = event.process_id, own
            own = tracing.of_attempt(event.run_id, event.traceparent, event.marker)
            attributes |= {"runner.process.id": name, "runner.attempt.id": event.marker}
        if event.reason:
            attributes["runner.reason"] = event.reason
        failed = event.status in _FAILURES
        span = ReadableSpan(
            name,
            _context(own),
            _context(parent),
            self._resource,
            attributes,
            status=Status(StatusCode.ERROR, event.reason) if failed else Status(),
            start_time=int((event.at - (event.seconds or 0)) * 1e9),
            end_time=int(event.at * 1e9),
            instrumentation_scope=_SCOPE,
        )
        for processor in self._processors:
            processor.on_end(span)  # it drops one that is not sampled

    def close(self) -> None:
        for processor in self._processors:
            processor.shutdown()  # type: ignore[no-untyped-call]


def _context(traceparent: str | None) -> SpanContext | None:
    span = tracing.Span.parse(traceparent)
    return span and SpanContext(span.trace_id, span.span_id, False, TraceFlags(span.is_sampled))


def _exporter(name: str) -> SpanExporter:
    """Find an exporter as the library's own launcher does: by its entry point."""
    protocol = (
        os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        or "http/protobuf"
    )
    if name == "otlp":
        if protocol not in _OTLP:
            raise ValueError(f"the OTLP protocol must be {' or '.join(_OTLP)}, not {protocol}")
        name = _OTLP[protocol]
    for point in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = point.load()()
        return exporter
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    raise ValueError(f"the trace exporter {name} is not installed: pip install {package}")
