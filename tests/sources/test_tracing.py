"""Spans, as an OTLP collector receives them."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from runner.sdk import tracing
from support import chain, shell
from support.web_server import WebServer

TRACE, CALLER = "ab" * 16, "cd" * 8
ERROR = 2


@pytest.fixture
def collector(sandbox):
    with WebServer() as web:
        web.default = 200, b""
        sandbox.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": web.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        yield web


def received(collector):
    requests = (ExportTraceServiceRequest.FromString(one.body) for one in collector.requests)
    return [batch for request in requests for batch in request.resource_spans]


def spans_of(collector):
    return [
        span for batch in received(collector) for one in batch.scope_spans for span in one.spans
    ]


def test_runs_attempts_and_commands_join_the_callers_trace(sandbox, collector):
    flaky = shell("FLAKY", "echo $TRACEPARENT >> out.txt; [ -e ok ] || ! echo @SECRET(KEY) >&2")
    child = chain("CHILD", "true", depends_chains={"chain_id": "MAIN", "process_id": "FLAKY"})
    sandbox.write_served(chain("MAIN", flaky), child | {"triggers": []})
    sandbox.env["KEY"] = "open-sesame"
    daemon = sandbox.start()
    run = sandbox.post("/MAIN", headers={"traceparent": f"00-{TRACE}-{CALLER}-01"}).body["run_id"]
    sandbox.post("/MAIN", headers={"traceparent": f"00-{TRACE}-{CALLER}-00"})
    sandbox.wait_for_runs(2)
    daemon.stop()
    sandbox.write_file("ok", "")
    daemon = sandbox.start()
    sandbox.run("resume", run)
    sandbox.wait_for_runs(3)
    sandbox.wait(lambda: len(spans_of(collector)) >= 6)
    daemon.stop()

    spans = spans_of(collector)
    label = {span.span_id.hex(): f"{span.name} {span.status.code}" for span in spans}
    label[CALLER] = "caller"
    assert {label[one.span_id.hex()]: label[one.parent_span_id.hex()] for one in spans} == {
        f"MAIN {ERROR}": "caller",
        f"FLAKY {ERROR}": f"MAIN {ERROR}",
        "MAIN 0": f"MAIN {ERROR}",
        "FLAKY 0": "MAIN 0",
        "CHILD 0": "MAIN 0",
        "P1 0": "CHILD 0",
    }
    assert [span.trace_id.hex() for span in spans] == [TRACE] * 6
    first, unsampled, last = sandbox.lines()
    attempts = [f"00-{TRACE}-{one.span_id.hex()}-01" for one in spans if one.name == "FLAKY"]
    assert ([first, last], unsampled[-3:]) == (attempts, "-00")
    assert spans[0].status.message == "exit code 1: ***"
    assert spans[0].start_time_unix_nano < spans[0].end_time_unix_nano
    assert not any(b"open-sesame" in request.body for request in collector.requests)


def test_a_run_with_no_caller_is_a_trace_of_its_own_and_is_sent_before_the_exit(sandbox, collector):
    sandbox.write(chain("MAIN", "true"))
    sandbox.force(env={"OTEL_SERVICE_NAME": "batch", "OTEL_BSP_SCHEDULE_DELAY": "600000"})
    attempt, run = spans_of(collector)
    assert (run.parent_span_id, attempt.parent_span_id) == (b"", run.span_id)
    service = {one.key: one.value for one in received(collector)[0].resource.attributes}
    assert service["service.name"].string_value == "batch"


def test_while_it_is_off_nothing_is_imported_stored_or_passed_on(sandbox):
    sandbox.write_served(chain("MAIN", "echo ${TRACEPARENT:-none} > out.txt"))
    daemon = sandbox.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
    sandbox.post("/MAIN", headers={"traceparent": f"00-{TRACE}-{CALLER}-01"})
    (run,) = sandbox.wait_for_runs(1)
    daemon.stop()
    assert (sandbox.lines(), run["traceparent"]) == (["none"], None)
    assert "runner.sdk.tracing" in daemon.log
    assert "opentelemetry" not in daemon.log


@given(st.text(min_size=1), st.floats(0, 1))
def test_a_ratio_samples_the_traces_that_the_library_would(run_id, ratio):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "is_on", lambda: True)
        settings = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": str(ratio)}
        patch.setattr(os, "environ", settings)
        span = tracing.Span.parse(tracing.of_run(run_id, None))
    decision = TraceIdRatioBased(ratio).should_sample(None, span.trace_id, "").decision
    assert span.is_sampled == decision.is_sampled()
