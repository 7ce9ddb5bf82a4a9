"""`runner -f CHAIN --end`."""

import asyncio

from sqlalchemy import select

from runner.cli.root import EXIT_FAILED
from runner.engine.admission import Firing, admit
from runner.engine.engine import Engine
from runner.engine.events import Event
from runner.engine.ledger import Ledger
from runner.store import runs, tables
from runner.store.statements import Statement, matches

_ANY_PINNED = Statement(
    lambda _: (
        select(tables.runs.c.seq)
        .where(tables.runs.c.ended_at.is_(None), *matches(tables.runs, "pinned"))
        .limit(1)
    )
)


async def run_once(engine: Engine, firings: list[Firing], stopping: asyncio.Event) -> int:
    """Run the firings and what they cause. Every forced or dependent run has to succeed."""
    news, own_runs = asyncio.Event(), list[str | None]()

    def hear(event: Event) -> None:
        if event.kind == "run" and not event.is_child and event.pinned == engine.node.id:
            if event.trigger == "dependency" and event.status in ("queued", "running", "skipped"):
                own_runs.append(event.run_id)
            if event.status != "running":
                engine.review()  # its next run may stand behind some that no daemon will start
            news.set()
        elif event.kind == "changed":
            news.set()

    def is_busy(ledger: Ledger) -> bool:
        return ledger.tx.one(_ANY_PINNED, pinned=engine.node.id) is not None

    def all_succeeded(ledger: Ledger) -> bool:
        rows = (run_id and runs.by_id(ledger.tx, run_id) for run_id in own_runs)
        return all(row and row.status == "success" for row in rows)

    stop_waiter = asyncio.create_task(stopping.wait())
    stop_waiter.add_done_callback(lambda _: news.set())
    with engine.events.listening(hear):
        async with engine.working():
            outcomes = await engine.transact(lambda ledger: [admit(ledger, one) for one in firings])
            own_runs += [outcome.run_id for outcome in outcomes]
            while not stopping.is_set() and await engine.persist(is_busy):
                await news.wait()
                news.clear()
    stop_waiter.cancel()
    return 0 if await engine.transact(all_succeeded) else EXIT_FAILED
