"""`on_alert` and `on_recover`."""

from dataclasses import asdict

from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.live import LiveRun
from runner.engine.notices import notify
from runner.plan.model import Alerts
from runner.rules.alerts import Streak, after_run
from runner.store import values


def run_ended(ledger: Ledger, run: LiveRun, alerts: Alerts, facts: Facts) -> None:
    before = Streak(**values.recall(ledger.tx, values.ALERT, run.chain.id))
    after, event = after_run(before, alerts, run.row.status == "success", ledger.now)
    if after != before:
        values.remember(ledger.tx, values.ALERT, run.chain.id, asdict(after))
    if event:
        facts.own["ALERT_STATE"] = "failing" if event == "on_alert" else "recovered"
        facts.own["ALERT_FAILURES"] = max(before.failures, after.failures)
        notify(ledger, run, event, facts=facts)
