"""The JSON Schema of config.json."""

from runner.plan.schema.calendars import CALENDAR_SETTINGS
from runner.plan.schema.circuits import CIRCUIT_SETTINGS, CIRCUITS
from runner.plan.schema.listeners import API, SERVER
from runner.plan.schema.plan import CHAIN_DEFAULTS, PROCESS_DEFAULTS
from runner.sdk import schema as s
from runner.sdk.schema import Schema

_IGNORED = (
    *("queues", "modulesPath", "executorsPath", "notifiersPath", "triggersPath"),
    *("crypto", "interpreter_max_size", "runnerty.io"),
)


def _entry(kind: str, *required: str) -> Schema:
    keys = {"id": s.identifier("The name that the plan uses."), "type": s.text("The plugin.")}
    return s.record(keys, required=("id", *required), additionalProperties=True, title=kind)


GENERAL = s.record(
    {
        "planFilePath": s.text("The plan, unless --plan names one."),
        "plan": s.per_use(s.mapping(description="The plan itself, in place of a file.")),
        "store": s.text("A `sqlite:` or `postgresql:` URL."),
        "timezone": s.TIMEZONE,
        "servers": s.array(SERVER, "Where HTTP triggers listen."),
        "api": API,
        "public_url": s.text("Where people reach the web UI, for `RUN_URL`."),
        "max_parallel_processes": s.integer("Operating-system processes at once.", minimum=1),
        "max_parallel_requests": s.integer("HTTP and SQL attempts at once.", minimum=1),
        "shutdown_timeout": s.duration("How long a shutdown waits for running processes."),
        "retention": s.duration("How long finished runs are kept."),
        "worker_groups": s.array(s.text(), "In a cluster, the groups that a daemon serves."),
        "node_timeout": s.duration("In a cluster, how long a silent node has before it is dead."),
        **CALENDAR_SETTINGS,
        **dict.fromkeys(_IGNORED, s.anything("Ignored.")),
    }
)


WRAPPED_CONFIG = s.record({"$schema": s.text(), "config": s.mapping()})


def config_schema(monitor_defaults: Schema) -> Schema:
    """Return the config's schema. The keys of `defaults.monitor` come from a plugin."""
    return s.record(
        {
            "$schema": s.text(),
            "general": GENERAL,
            "executors": s.array(_entry("executor", "type")),
            "notifiers": s.array(_entry("notifier", "type")),
            # Evaluated later, together with the plan's keys and with the chain's values in sight.
            "triggers": s.per_use(s.array(_entry("trigger"))),
            "global_values": s.array(s.mapping(s.mapping()), "`{group: {name: value}}`"),
            "circuits": CIRCUITS,
            "pools": s.mapping(s.integer(minimum=1), "The size of each pool, by name."),
            "defaults": s.per_use(
                s.record(
                    {
                        "chain": s.record(CHAIN_DEFAULTS),
                        "process": s.record(PROCESS_DEFAULTS),
                        "monitor": monitor_defaults,
                        "circuit": s.record(CIRCUIT_SETTINGS, additionalProperties=False),
                    }
                )
            ),
        }
    )
