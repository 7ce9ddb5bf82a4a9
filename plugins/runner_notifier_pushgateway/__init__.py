"""Pushes the state of every circuit breaker to a Prometheus Pushgateway."""

from urllib.parse import quote

from runner.sdk import (
    Notice,
    Notifier,
    Parameters,
    UndeliverableError,
    hookimpl,
    join,
    parse_json,
    schema,
)
from runner.sdk.web import WebNotifier, check_url

_GAUGE_VALUES = {"open": 0, "half_open": 1, "closed": 2}
_DEFAULT_URL = "http://localhost:9091"


class PushgatewayNotifier(WebNotifier):
    """The `pushgateway` notifier, which pushes one gauge with a sample for each circuit."""

    type = "pushgateway"
    aliases = ("prometheus",)
    addressing = ("url",)
    # The defaults are Sc4ry's, misspelling included, so that its dashboards go on working.
    schema = schema.record(
        {
            "url": schema.text(f"Default: {_DEFAULT_URL}."),
            "job": schema.text("Default: Sc4ry.", pattern="^[^/]+$"),
            "metric": schema.text("Default: cuircuit_state.", pattern="^[a-zA-Z_][a-zA-Z0-9_]*$"),
        }
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_url({"url": _DEFAULT_URL, **parameters}, "url")

    async def send(self, notice: Notice) -> None:
        from prometheus_client import CollectorRegistry, Gauge, generate_latest

        if notice.event != "on_circuit":
            raise UndeliverableError("this notifier works only in a circuit's notifiers")
        parameters, registry = notice.parameters, CollectorRegistry()
        name = parameters.get("metric", "cuircuit_state")
        gauge = Gauge(name, "0 open, 1 half open, 2 closed", ["circuit"], registry=registry)
        # A push replaces the whole metric, so each one carries every circuit.
        for circuit, state in parse_json(str(notice.render("@GV(CIRCUIT_STATES)"))).items():
            gauge.labels(circuit).set(_GAUGE_VALUES[state])
        base = parameters.get("url", _DEFAULT_URL).rstrip("/")
        url = join([base, "/metrics/job/", quote(parameters.get("job", "Sc4ry"), safe="")])
        headers = {"content-type": "text/plain; version=0.0.4; charset=utf-8"}
        (await self.call("POST", url, data=generate_latest(registry), headers=headers)).check()


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [PushgatewayNotifier]
