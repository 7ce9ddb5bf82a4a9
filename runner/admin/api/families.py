"""Every route. Where two families have the same path, the earlier one answers."""

from runner.admin.api.health import HEALTH
from runner.admin.api.v1.chains import CHAINS
from runner.admin.api.v1.events import EVENTS
from runner.admin.api.v1.instance import INSTANCE
from runner.admin.api.v1.logs import LOGS
from runner.admin.api.v1.runs import RUNS
from runner.admin.api.v1.stored import STORED

FAMILIES = (INSTANCE, CHAINS, STORED, RUNS, LOGS, EVENTS, HEALTH)
