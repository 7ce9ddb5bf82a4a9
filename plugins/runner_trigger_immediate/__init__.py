"""Starts a chain when runner starts."""

import asyncio

from runner.sdk import Trigger, hookimpl, parse_duration, schema

_REFIRE_SECONDS = 1.0


class ImmediateTrigger(Trigger):
    """The `immediate` trigger, which fires once, or `times` times, at start-up."""

    type = "immediate"
    obeys_calendars = False
    schema = schema.record(
        {
            "delay": schema.duration("The wait before each firing."),
            "times": schema.integer("How often it fires. Default: 1.", minimum=0),
        }
    )

    def describe(self) -> str:
        return "at start-up"

    def supplies(self) -> tuple[()]:
        return ()

    async def run(self) -> None:
        for _ in range(int(self.parameters.get("times", 1))):
            await asyncio.sleep(parse_duration(self.parameters.get("delay", 0)))
            while (await self.context.fire()).status == "refused":  # noqa: ASYNC110
                await asyncio.sleep(_REFIRE_SECONDS)


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [ImmediateTrigger]
