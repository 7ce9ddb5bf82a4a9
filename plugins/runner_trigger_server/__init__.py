"""Starts a chain on an HTTP request."""

import contextlib
from dataclasses import replace
from datetime import tzinfo

from runner.sdk import (
    Outcome,
    ParameterError,
    Parameters,
    Reply,
    Request,
    Trigger,
    hookimpl,
    parse_duration,
    schema,
)

_METHODS = ("get", "post", "put", "patch", "delete", "head", "options", "all")
_IDEMPOTENCY_HEADER = schema.text("The header that marks a repeat of an earlier request.")
_IDEMPOTENCY_KEY = schema.per_use(
    schema.text("What marks a repeat of an earlier request, such as @GV(id).", minLength=1)
)


class ServerTrigger(Trigger):
    """A trigger that fires for each request on its route, and may hold the reply for the run."""

    type = "server"
    implied_by = ("server",)
    schema = schema.record(
        {
            "server": schema.record(
                {
                    "id": schema.text("An entry of general.servers."),
                    "method": schema.text("Default: post.", examples=list(_METHODS)),
                    "path": schema.text(
                        "Below the server's endpoint. `:name` segments give values."
                    ),
                    "when": schema.per_use(schema.anything("Ignore requests that fail this.")),
                    "idempotency_header": _IDEMPOTENCY_HEADER,
                    "idempotency_key": _IDEMPOTENCY_KEY,
                    "wait": schema.boolean("Hold the reply until the run ends."),
                    "wait_timeout": schema.duration(
                        "How long `wait` holds the reply before it answers 202. Default: 60s."
                    ),
                    "response": schema.per_use(
                        schema.record(
                            {
                                "status": {
                                    "type": ["integer", "string"],
                                    "minimum": 200,
                                    "maximum": 599,
                                },
                                "body": schema.anything("Text, or JSON. It may hold expressions."),
                            }
                        )
                    ),
                },
                required=["id"],
            ),
            "idempotency_header": _IDEMPOTENCY_HEADER,
            "idempotency_key": _IDEMPOTENCY_KEY,
        },
        required=["server"],
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        self._settings = settings = parameters["server"]
        if settings.get("method", "post").lower() not in _METHODS:
            raise ParameterError(f"expected one of {', '.join(_METHODS)}", "server", "method")
        if not settings.get("wait") and "@result(" in str(settings.get("response")).lower():
            raise ParameterError('there is no @RESULT yet: add "wait": true', "server", "response")
        header = settings.get("idempotency_header") or parameters.get("idempotency_header")
        self._idempotency_header = header and header.lower()

    def describe(self) -> str:
        (route,) = self.routes()
        return f"{route.method.upper()} {route.path} on {route.server}"

    async def on_request(self, request: Request) -> Reply:
        key = request.idempotency_key
        if self._idempotency_header:
            key = request.headers.get(self._idempotency_header) or key
        # Every client sends `host` and `accept`, which must not displace a chain's own values.
        # Nor may anything that a signature does not cover.
        headers = request.headers
        chosen = {name: value for name, value in headers.items() if name.startswith("x-")}
        usual = {name: value for name, value in headers.items() if name not in chosen}
        outcome = await self.context.fire(
            request.values if request.is_signed else {**request.values, **chosen},
            key=key,
            fallbacks={**request.fallbacks, **chosen} if request.is_signed else None,
            headers=usual,
            traceparent=headers.get("traceparent"),
            started_by=request.user,
        )
        reply = await self._reply_to(outcome)
        if reply.status == 409 and "x-gitlab-event" in headers:
            return replace(reply, status=200)  # GitLab disables a hook after four errors in a row
        return reply

    async def _reply_to(self, outcome: Outcome) -> Reply:
        if outcome.run_id is None or outcome.run_status == "skipped":
            return outcome.reply()
        if not self._settings.get("wait"):
            return await self._shaped(outcome.reply(), outcome.run_id)
        return await self._after_run(outcome, outcome.run_id)

    async def _after_run(self, outcome: Outcome, run_id: str) -> Reply:
        # The run is accepted whatever happens to the store now, and the reply has to say so.
        with contextlib.suppress(OSError):
            timeout = parse_duration(self._settings.get("wait_timeout", "60s"))
            outcome = await self.context.wait(run_id, timeout)
        body = {"run_id": run_id, "status": outcome.run_status}
        match outcome.run_status:
            case "queued" | "running":
                return Reply(202, body)
            case "success":
                return await self._shaped(Reply(200, body), run_id)
            case "skipped":
                return outcome.reply()
        return await self._shaped(Reply(500, body | {"error": outcome.reason}), run_id)

    async def _shaped(self, reply: Reply, run_id: str) -> Reply:
        written = self._settings.get("response")
        if not written:
            return reply
        try:
            response = await self.context.evaluate(written, run_id)
            # A fixed status describes success: it must not hide a failure. An expression may.
            is_fixed = not isinstance(written.get("status"), str) or written["status"].isdigit()
            status = (
                reply.status
                if is_fixed and reply.status == 500
                else int(response.get("status", reply.status))
            )
            if not 200 <= status <= 599:
                raise ValueError(f"{status} is not an HTTP status")
        except (ValueError, OSError) as error:
            self.context.log.error("could not shape the response of run %s: %s", run_id, error)
            return reply
        return Reply(status, response.get("body", reply.body))


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [ServerTrigger]
