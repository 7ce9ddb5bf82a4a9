"""One trigger's trouble shows, and stops no other."""

from concurrent.futures import ThreadPoolExecutor

from support import chain

PLUGIN = """
import asyncio, pathlib, threading
from runner.sdk import Trigger, hookimpl

class Source(Trigger):
    type = "source"
    async def run(self):
        while True:
            self.context.report(None if pathlib.Path("up").exists() else "no answer to s3same")
            await asyncio.sleep(0.01)

class Dies(Trigger):
    type = "dies"
    async def run(self):
        raise asyncio.CancelledError
    async def on_request(self, request):
        raise asyncio.CancelledError

class Hangs(Trigger):
    type = "hangs"
    def occurrences(self, start, end):
        if threading.current_thread().name == "asker":
            threading.Event().wait()
        return iter(())

@hookimpl
def runner_triggers():
    return [Source, Dies, Hangs]
"""
EACH_SECOND = {"id": "schedule", "schedule_interval": "* * * * * *"}


def outages(project):
    rows = project.query("SELECT name, state FROM memories WHERE kind = 'source'")
    return {row["name"]: row["state"] for row in rows}


def test_a_source_that_is_down_is_kept_masked_until_it_is_up(on_any_store):
    project = on_any_store
    project.install("troubled", PLUGIN)
    project.write_served(
        chain("A", "true", triggers=[{"id": "source", "password": "@SECRET(PASSWORD)"}]),
        chain("B", "true", triggers=[{"id": "dies", "server": {"id": "web"}}]),
    )
    daemon = project.start(env={"PASSWORD": "s3same"})
    project.wait(lambda: len(outages(project)) == 2)
    assert "no answer to ***" in outages(project)["A"]
    assert "it crashed: CancelledError" in outages(project)["B"]
    assert project.post("/").status == 500
    project.write_file("up", "")
    project.wait(lambda: list(outages(project)) == ["B"])
    daemon.wait_for_log("trigger source works again")
    assert daemon.log.count("trigger source is down") == 1


def test_a_schedule_that_hangs_stops_neither_the_others_nor_the_exit(sandbox):
    sandbox.install("troubled", PLUGIN)
    sandbox.write(
        chain("A", "true", triggers=[{"id": "hangs"}]), chain("B", "true", triggers=[EACH_SECOND])
    )
    daemon = sandbox.start()
    sandbox.wait(lambda: "success" in sandbox.statuses("B"))
    assert "does not answer" in outages(sandbox)["A"]
    assert daemon.stop() == 0


def test_a_slow_when_holds_up_no_other_chain(sandbox):
    plugin = """
import pathlib, time
from runner.sdk import function, hookimpl

@function("HELD")
def held(text):
    pathlib.Path("judging").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    return "yes"

@hookimpl
def runner_functions():
    return [held]
"""
    sandbox.install("held", plugin)
    when = {"@HELD(x)": "yes"}
    sandbox.write_served(
        chain("slow", "true", triggers=[{"id": "server", "server": {"id": "web"}, "when": when}]),
        chain("slow_tick", "true", triggers=[EACH_SECOND | {"when": when}]),
        chain("tick", "true", triggers=[EACH_SECOND]),
        chain("quick", "true"),
    )
    sandbox.start()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(sandbox.post, "/")
        try:
            sandbox.wait(lambda: (sandbox.path / "judging").exists())
            assert sandbox.post("/quick").status == 200
            sandbox.wait_for_runs(2, "tick")
            assert not slow.done()
        finally:
            sandbox.write_file("go", "")
        assert slow.result().status == 200
    sandbox.wait_for_runs(1, "slow_tick")
