"""Starts a chain once each time a disk fills up."""

import asyncio
import shutil

from runner.sdk import Trigger, hookimpl, parse_duration, schema


class DiskSpaceTrigger(Trigger):
    type = "disk-space"
    schema = schema.record(
        {"path": schema.text(), "percent": schema.number(), "every": schema.duration()},
        required=["path", "percent"],
    )

    async def run(self) -> None:
        while True:
            usage = await asyncio.to_thread(shutil.disk_usage, self.parameters["path"])
            used = round(100 * usage.used / usage.total)
            is_full = used >= self.parameters["percent"]
            if is_full and not self.context.state.get("full"):
                # The state commits with the run, so a restart neither loses nor repeats it.
                await self.context.fire({"used": used}, state={"full": True})
            elif not is_full and self.context.state.get("full"):
                await self.context.save({"full": None})
            await asyncio.sleep(parse_duration(self.parameters.get("every", "1m")))


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [DiskSpaceTrigger]
