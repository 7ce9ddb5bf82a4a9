"""runner's own routes. Where two groups have the same path, the earlier one answers."""

from runner.web.api.health import HEALTH
from runner.web.api.metrics import METRICS
from runner.web.api.openapi import OPENAPI
from runner.web.api.runnerty import RUNNERTY
from runner.web.api.v1.approvals import APPROVALS
from runner.web.api.v1.audit import AUDIT
from runner.web.api.v1.board import BOARD
from runner.web.api.v1.chains import CHAINS
from runner.web.api.v1.events import EVENTS
from runner.web.api.v1.instance import INSTANCE
from runner.web.api.v1.log_search import LOG_SEARCH
from runner.web.api.v1.logs import LOGS
from runner.web.api.v1.monitors import MONITORS
from runner.web.api.v1.oidc import OIDC
from runner.web.api.v1.pauses import PAUSES
from runner.web.api.v1.redoing import REDOING
from runner.web.api.v1.runs import RUNS
from runner.web.api.v1.schedules import SCHEDULES
from runner.web.api.v1.stored import STORED
from runner.web.api.v1.why import WHY

BUILT_IN = (
    *(PAUSES, WHY, LOG_SEARCH, APPROVALS, AUDIT),
    *(INSTANCE, OPENAPI, CHAINS, STORED, SCHEDULES, RUNS, REDOING, LOGS, EVENTS, MONITORS),
    *(BOARD, OIDC, HEALTH, METRICS, RUNNERTY),
)
