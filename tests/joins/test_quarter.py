"""A quarter of joins, with holidays, a clock change, late and repeated deliveries and crashes."""

import asyncio
import contextlib
import json
import random
import time
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from runner.app.discovery import discover
from runner.app.plan_tests.clock import simulate
from runner.engine.admit import admit
from runner.engine.firings import ManualRun, manual_firing
from runner.expressions.secrets import Secrets
from runner.node.node import Node
from runner.node.triggers.context import Context
from runner.node.triggers.followed import FollowedChains
from runner.node.triggers.host import TriggerHost
from runner.plan.load import Loader, LoadOptions
from runner.store.queries import runs
from runner.store.temporary import temporary_store
from support import chain, process
from support.cluster import Cluster

ZONE = ZoneInfo("Europe/Madrid")
NOTHING = process("P", "iterable", {"objects": []})


class Quarter:
    """SALES runs daily, STOCK on working days, and STOCKED after it. The bank sends each day."""

    def __init__(self, first, holidays):
        self.days = [
            day for n in range(92) if (day := first + timedelta(n)).month < first.month + 3
        ]
        self.holidays = holidays
        self.working = [day for day in self.days if day.weekday() < 5 and day not in holidays]
        self.start, self.end = midnight(first), midnight(self.days[-1] + timedelta(1))

    def write(self, sandbox, poll, **general):
        def scheduled(id, expression, **keys):
            # Only in the quarter: outside it, the calendar of that name blocks everything.
            trigger = {"id": "schedule", "schedule_interval": expression, "catch_up": "all"}
            trigger |= {"catch_up_window": "30d", "calendars": {"enable": "quarter"}}
            return chain(id, NOTHING, triggers=[trigger], overlap="queue", **keys)

        def join(id, **keys):
            return chain(id, NOTHING, triggers=[{"id": "all_of", "poll": poll, **keys}])

        chains = (
            scheduled("SALES", "30 2 * * *"),
            scheduled("STOCK", "0 6,22 * * 1-5", calendars={"disable": "holidays"}),
            chain("STOCKED", NOTHING, depends_chains=["STOCK"]),
            join("DAY", chains=["SALES", "STOCKED"], files="in/bank-{date}.csv", settle=0),
            join("WORKDAY", chains="STOCK"),
            join("MONTH", chains=["DAY", "WORKDAY"], per="month"),
        )
        whole = [(self.days[0], self.days[-1])]
        sandbox.write_file("calendars/quarter.ics", calendar(whole))
        sandbox.write_file("calendars/holidays.ics", calendar((one, one) for one in self.holidays))
        in_madrid = ({**one, "timezone": ZONE.key} for one in chains)
        sandbox.write(*in_madrid, calendarsPath="calendars", **general)

    def check(self, rows):
        """Each join has had one run for each of its dates, and none before its inputs."""

        def of(name):
            return [row for row in rows if row["chain"] == name and row["status"] != "skipped"]

        def dates(name):
            return sorted(row["scheduled_at"] for row in of(name))

        assert dates("DAY") == list(map(midnight, self.days))
        assert dates("WORKDAY") == list(map(midnight, self.working))
        assert dates("MONTH") == [midnight(day) for day in self.days if day.day == 1]
        for name, needs, hour in (("DAY", "STOCKED", 22), ("WORKDAY", "STOCK", 22)):
            ended = {row["scheduled_at"]: row["ended_at"] for row in reversed(of(needs))}
            created = {row["scheduled_at"]: row["created_at"] for row in of(name)}
            for day in self.working:
                assert ended[midnight(day, hour)] <= created[midnight(day)]
        for month in of("MONTH"):
            its = (row for row in of("DAY") if day_of(row).month == day_of(month).month)
            assert max(row["ended_at"] for row in its) <= month["created_at"]
        for row in of("DAY"):
            assert json.loads(row["inputs"])["trigger"] == {"files": [statement(day_of(row))]}


def midnight(day, hour=0):
    return datetime(day.year, day.month, day.day, hour, tzinfo=ZONE).timestamp()


def day_of(row):
    return datetime.fromtimestamp(row["scheduled_at"], ZONE).date()


def statement(day):
    return f"in/bank-{day:%Y%m%d}.csv"


def calendar(spans):
    events = "".join(
        f"BEGIN:VEVENT\nUID:{first}\nDTSTART;VALUE=DATE:{first:%Y%m%d}\n"
        f"DTEND;VALUE=DATE:{last + timedelta(1):%Y%m%d}\nEND:VEVENT\n"
        for first, last in spans
    )
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{events}END:VCALENDAR\n"


SPRING = Quarter(date(2025, 1, 1), [date(2025, 1, 1), date(2025, 1, 6), date(2025, 3, 31)])
AUTUMN = Quarter(date(2025, 10, 1), [date(2025, 12, 8), date(2025, 12, 25)])


def live(sandbox, start, script):
    """Run `script(daemon, store)` on a simulated clock. `daemon()` is a daemon's life."""

    async def main(loop):
        with temporary_store(loop.hold_clock_for) as (store, folder):

            @contextlib.asynccontextmanager
            async def daemon():
                project = Loader(LoadOptions(), discover(), Secrets()).project()
                project = replace(project, config=replace(project.config, state_folder=folder))
                node = Node(project, store, "daemon")
                host = TriggerHost(
                    node.transactor,
                    node.state.row.id,
                    node.peers,
                    node.events,
                    node.tasks,
                    on_notice=lambda _: None,
                )
                async with node.working(), host.running():
                    await host.apply()
                    yield node

            await script(daemon, store)
            found = store.read_now(lambda c: c.execute(runs.select_runs()).mappings().all())
            return sorted(found, key=lambda row: row["seq"])

    with contextlib.chdir(sandbox.path), pytest.MonkeyPatch.context() as patch:
        # Their rounds would be most of the work of a simulated quarter.
        patch.setattr("runner.node.backends.local._CHECK_PIPE_EVERY", 86400)
        patch.setattr("runner.node.triggers.clock.MAX_SLEEP", 86400)
        patch.setattr("runner.node.attempts.keepers._PING_EVERY", 86400)
        return simulate(start, main)


async def run_again(node, name, at):
    firing = manual_firing(node.transactor.project.chains[name], ManualRun(), "manual")
    firing.scheduled_at = at
    await node.transactor.transact(lambda uow: admit(uow, firing))


@pytest.mark.parametrize("quarter", [SPRING, AUTUMN], ids=["spring", "autumn"])
def test_each_join_fires_once_for_each_date(sandbox, quarter, monkeypatch):
    quarter.write(sandbox, poll="12h")
    chance, fire, crashes = random.Random(1), Context.fire, []

    async def crashing(context, *arguments, **keys):
        """The trigger is thrown away, with all that it knows, just before or after its commit."""
        if chance.random() < 0.1:
            crashes.append(chance.random() < 0.5 and await fire(context, *arguments, **keys))
            raise asyncio.CancelledError
        return await fire(context, *arguments, **keys)

    monkeypatch.setattr(Context, "fire", crashing)
    events = sorted(
        (
            midnight(day) + chance.choice([0, 1, 1, 3, 20]) * 86400 * chance.random() + later,
            kind,
            day,
        )
        for day in quarter.days
        for kind, later, share in (("send", 0, 1), ("send", 2e5, 0.2), ("rerun", 3e5, 0.2))
        if chance.random() < share
    )

    async def script(daemon, _):
        while events:
            async with daemon() as node:
                while events and chance.random() > 0.1:
                    at, kind, day = events.pop(0)
                    await asyncio.sleep(at - time.time())
                    if kind == "send":
                        sandbox.write_file(statement(day), "")
                    else:
                        await run_again(node, "SALES", midnight(day, 2) + 1800)
            await asyncio.sleep(chance.choice([1, 3600, 3 * 86400]))
        async with daemon():
            await asyncio.sleep(max(quarter.end - time.time(), 0) + 3 * 86400)

    quarter.check(live(sandbox, quarter.start - 60, script))
    assert False in crashes
    assert any(crashes)


def test_each_hour_of_a_clock_change_fires_and_a_date_says_what_it_lacks(sandbox):
    hourly = {"id": "schedule", "schedule_interval": "*/30 * * * *"}
    join = {"id": "all_of", "chains": "FEED", "poll": "20m"}
    chains = (
        chain("FEED", NOTHING, triggers=[hourly]),
        chain("HOUR", NOTHING, triggers=[join | {"per": "hour"}]),
        chain("DAY", NOTHING, triggers=[join | {"chains": "HOUR", "files": "in/{date}"}]),
    )
    sandbox.write(*({**one, "timezone": ZONE.key} for one in chains))
    start, lacks = midnight(date(2025, 10, 26)), []

    async def script(daemon, store):
        async with daemon() as node:
            chains = FollowedChains(lambda: node.transactor.project, store)
            for hours in (24, 1):
                await asyncio.sleep(hours * 3600)
                lacks.append([one.what for one in chains.waits_for("DAY", start)])
            assert chains.waits_for("DAY", None) == chains.waits_for("DAY", start)

    rows = live(sandbox, start - 60, script)
    hours = [row["scheduled_at"] for row in rows if row["chain"] == "HOUR"]
    assert hours == [start + 3600 * count for count in range(25)]
    assert lacks == [["chain HOUR", "the file in/20251026"], ["the file in/20251026"]]


def test_the_same_with_three_daemons_on_postgresql(tmp_path, postgres):
    quarter, chance = SPRING, random.Random(2)
    with contextlib.closing(Cluster(tmp_path, postgres.new_database())) as cluster:
        quarter.write(cluster, poll="100ms", node_timeout="5s")
        cluster.run("migrate")
        daemons = [cluster.daemon(name) for name in "abc"]
        deliveries = chance.sample(quarter.days * 2, len(quarter.days) * 2)

        def backfill(name, first, last, *more):
            cluster.run("backfill", name, "--from", f"2025-{first}", "--to", f"2025-{last}", *more)

        for index, (first, last) in enumerate([("02-10", "04-01"), ("01-01", "02-10")]):
            backfill("STOCK", first, last)
            for day in deliveries[index::2]:
                cluster.write_file(statement(day), "")
            backfill("SALES", first, last)
            daemons[index].kill()
            daemons.append(cluster.daemon(f"new-{index}"))
        backfill("SALES", "02-20", "03-05", "--again")
        cluster.wait_for_runs(3, "MONTH", timeout=120)
        cluster.wait(lambda: not cluster.query("SELECT seq FROM runs WHERE ended_at IS NULL"))
        quarter.check(cluster.runs())
