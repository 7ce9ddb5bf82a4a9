"""Every route. Where two families have the same path, the earlier one answers."""

from runner.admin.api.absorbed.mercury import MERCURY
from runner.admin.api.absorbed.runnerty import RUNNERTY
from runner.admin.api.absorbed.ruok import RUOK
from runner.admin.api.health import HEALTH
from runner.admin.api.metrics import METRICS
from runner.admin.api.openapi import OPENAPI
from runner.admin.api.v1.chains import CHAINS
from runner.admin.api.v1.events import EVENTS
from runner.admin.api.v1.instance import INSTANCE
from runner.admin.api.v1.logs import LOGS
from runner.admin.api.v1.monitors import MONITORS
from runner.admin.api.v1.runs import RUNS
from runner.admin.api.v1.schedules import SCHEDULES
from runner.admin.api.v1.stored import STORED

FAMILIES = (
    *(INSTANCE, OPENAPI, CHAINS, STORED, SCHEDULES, RUNS, LOGS, EVENTS, MONITORS),
    *(HEALTH, METRICS),
    *(RUNNERTY, MERCURY, RUOK),
)
