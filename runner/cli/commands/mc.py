"""`runner mc`, Runnerty's short name for `runner migrate-cron`."""

import copy

from runner.cli.commands.migrate_cron import migrate_cron

mc = copy.copy(migrate_cron)
mc.name, mc.hidden = "mc", True
