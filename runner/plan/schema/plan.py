"""The JSON Schema of plan.json. Plugins give the schemas of their own parameters."""

from collections.abc import Mapping

from runner.sdk import schema as s
from runner.sdk.helpers.parameter_schema import PARAMETERS
from runner.sdk.plugin import Plugin
from runner.sdk.schema import Schema

CHAIN_EVENTS = {
    "on_queue": "A run is accepted.",
    "on_start": "A run starts.",
    "on_end": "A run succeeds.",
    "on_fail": "A run fails.",
    "on_retry": "A run starts over.",
    "on_missed": "Scheduled firings were missed.",
    "on_alert": "Runs have failed `alerts.after_failures` times in a row.",
    "on_recover": "A run succeeds after an alert.",
    "on_overdue": "A run is late by `alerts.overdue`, `finish_by` or `expect_every`.",
    "on_at_risk": "Recent durations say that `alerts.finish_by` will be missed.",
    "on_approval": "A process waits for an approval.",
}
PROCESS_EVENTS = {
    "on_start": "The first attempt starts.",
    "on_end": "It succeeds.",
    "on_fail": "An attempt fails.",
    "on_retry": "Another attempt will follow.",
    "on_timeout": "An attempt runs out of time.",
    "on_ignore": "Its dependencies rule it out.",
    "on_queue": "It joins its queue.",
    "on_waiting_dependencies": "It has to wait for its dependencies.",
    "on_start_childs": "Its child chains start.",
    "on_end_childs": "Its child chains have all succeeded.",
    "on_fail_childs": "Its child chains have ended, not all with success.",
}


def reference(kind: str, properties: dict[str, Schema] | None = None) -> Schema:
    """Describe an object that names a config entry and adds the parameters of its plugin."""
    own_id = s.identifier(f"The id of one of the config's {kind}s, or the name of a type.")
    return s.record(
        {"id": own_id, **(properties or {})},
        required=["id"],
        additionalProperties=True,
        title=kind,
    )


def notifications(events: dict[str, str]) -> Schema:
    return s.record({event: s.array(reference("notifier"), when) for event, when in events.items()})


CONDITION: Schema = {"type": ["string", "array", "object", "null"]}

TRIGGER_KEYS = {
    "calendars": s.CALENDARS,
    "timezone": s.TIMEZONE,
    "on_blocked": s.choice(
        ("skip", "next", "previous"), "What becomes of a firing on a blocked day or in a pause."
    ),
    "catch_up": s.choice(("last", "all", "none"), "Which missed instants of a schedule still run."),
    "catch_up_window": s.duration("How late a missed instant may still run."),
    "when": s.per_use({**CONDITION, "description": "Ignore firings that fail this condition."}),
    "custom_values": s.per_use(
        s.mapping(description="Values that override the chain's `custom_values`.")
    ),
    "input_values": {
        "type": ["object", "array"],
        "description": "The item for the chain's `input`.",
    },
}
"""Keys that every trigger takes."""

NOTIFIER_KEYS = {
    "message": s.scalar("Default: what happened, why, and a link to the run."),
    "maxConcurrents": s.integer("Notifications that it sends at once.", minimum=1),
    "minInterval": s.duration("The least time between two notifications."),
}
_COMMON_KEYS: Mapping[str, Mapping[str, Schema]] = {
    "trigger": TRIGGER_KEYS,
    "notifier": NOTIFIER_KEYS,
    "executor": {},
}


def full_schema(kind: str, plugin: type[Plugin]) -> Schema:
    """Return a plugin's schema, with the keys that runner reads for every plugin of its kind."""
    schema = dict(plugin.schema)
    if "properties" not in schema:
        schema.setdefault("additionalProperties", True)
    return schema | {"properties": {**_COMMON_KEYS[kind], **schema.get("properties", {})}}


QUEUE_KEYS = {
    "queue": s.text("A named queue runs one at a time.", maxLength=400),
    "pools": {
        "description": "The pools that it takes, all at once: names, or `{name: weight}`.",
        "type": ["string", "array", "object"],
        "items": s.text(minLength=1),
        "additionalProperties": s.integer(minimum=1),
    },
    "priority": s.number("In a queue or a pool, the highest goes first."),
    "worker_group": s.identifier("In a cluster, the group of workers that runs it."),
}

PROCESS_DEFAULTS = {
    **s.RETRY_KEYS,
    "notifications": notifications(PROCESS_EVENTS),
    "output": s.array(
        s.record(
            {
                "file_name": s.text(minLength=1),
                "write": s.array(s.scalar(), "Joined by line breaks, with none at the end."),
                "concat": s.boolean("Append to the file."),
                "maxsize": s.size("Keep only this much of the end of the file."),
            },
            required=["file_name", "write"],
        ),
        "Files to write after each attempt.",
    ),
    "chain_action_on_fail": s.either(
        "string",
        "object",
        of=s.record(
            {"action": s.text(examples=["abort", "continue", "retry"])},
            "What the chain does when this process has failed for good.",
            examples=["abort", "continue", "retry"],
        ),
    ),
    "ignore_in_final_chain_status": s.boolean("Its failure does not fail the chain."),
    "notificate_only_last_fail": s.boolean("No `on_fail` for attempts that will be retried."),
    "timeout": s.either(
        "object",
        "string",
        "number",
        of=s.record(
            {
                "delay": s.duration(),
                "action": s.text("`error` (the default) fails the attempt; `end` is success."),
            },
            "The time limit of each attempt.",
            required=["delay"],
            format="runner-duration",
            maximum=1e13,
            minimum=0,
        ),
    ),
    "on_lost": s.choice(("fail", "rerun"), "What follows an attempt that a crash cut short."),
}

PROCESS = s.record(
    {
        "id": s.identifier("Unique in the chain."),
        "name": s.text(),
        "description": s.text(),
        "exec": reference("executor"),
        "run": s.text("A shell script, which stops at the first line that fails.", minLength=1),
        "call": s.identifier("The id of a chain to run as a child, and to wait for."),
        "with": s.mapping(description="The parameters of the chain that it calls."),
        "for_each": s.either(
            "string", "array", of=s.array(description="It runs once for each item of this list.")
        ),
        "max_parallel": s.integer("Items of `for_each` at once. Default: 10.", minimum=1),
        "repeat": s.record(
            {
                "until": {**CONDITION, "description": "Default: until it succeeds."},
                "every": s.duration("The wait between two rounds. Default: 10s."),
                "deadline": s.duration("It fails if it is not done after this long."),
            },
            "Runs it again until a condition holds.",
        ),
        "on_resume": s.choice(
            ("keep", "rerun"), "Whether a resume runs this process again after it succeeded."
        ),
        "depends_process": {**CONDITION, "description": "When it may start."},
        **PROCESS_DEFAULTS,
        **QUEUE_KEYS,
        "circuit": s.identifier("The circuit breaker that guards it."),
        "fail_on_child_fail": s.boolean("A failed child chain fails this process."),
        "output_share": s.array(
            s.record(
                {"key": s.text(), "name": s.text(), "value": s.anything()},
                required=["key", "name", "value"],
            ),
            "Sets the value `key_name` when the process ends or fails.",
        ),
        "output_iterable": s.text("The name of the value that holds the items for child chains."),
        "output_filter": s.mapping(description="Keeps the matching rows of the data output."),
        "output_order": s.array(s.text(), "Sorts the data output: `field` or `field desc`."),
        "meta": s.anything("Free for your own notes."),
        "runnerty.io": s.anything("Ignored."),
    },
    required=["id"],
)

CHAIN_DEFAULTS = {
    "notifications": notifications(CHAIN_EVENTS),
    "alerts": s.ALERTS,
    "overlap": s.choice(
        ("queue", "skip", "replace"), "What happens to a firing while the chain is busy."
    ),
    "retention": s.RETENTION,
    "max_concurrent_runs": s.integer("Runs of this chain at once.", minimum=1),
    "max_queued_runs": s.integer("Past this backlog, firings are refused.", minimum=0),
}

_CAUSE = s.record({"chain_id": s.text(), "process_id": s.text()}, required=["chain_id"])

CHAIN = s.record(
    {
        "$schema": s.text(),
        "id": s.identifier("Unique in the plan."),
        "name": s.text(),
        "description": s.text(),
        "parameters": PARAMETERS,
        "processes": s.array(PROCESS, "Only a heartbeat has none: see `alerts`."),
        "finally": s.array(PROCESS, "Processes that run last, however the run ends."),
        "result": s.anything("The result that a calling process gets."),
        "timeout": s.duration("A run that takes longer fails."),
        "triggers": s.array(reference("trigger", TRIGGER_KEYS), "Any of them starts the chain."),
        "calendars": s.CALENDARS,
        "timezone": s.TIMEZONE,
        "depends_chains": {
            "description": "Run after these chains, or as the child of a process.",
            "type": ["object", "array"],
            "properties": _CAUSE["properties"],
            "dependentRequired": {"process_id": ["chain_id"]},
            "items": s.either("string", "object", of=_CAUSE),
        },
        "iterable": s.choice(("serie", "parallel"), "Run once for each item."),
        "abort_iteration_serie_on_error": s.boolean("A failed item skips the rest."),
        "input": s.either(
            "array",
            "string",
            of=s.array(
                s.mapping(), "Local names for the item's fields, or one for the whole item."
            ),
        ),
        "custom_values": s.mapping(description="Values for `@GV`."),
        "defaults_processes": s.record(PROCESS_DEFAULTS, "For processes that do not set these."),
        **CHAIN_DEFAULTS,
        **s.RETRY_KEYS,
        **QUEUE_KEYS,
        "ignore_on_concurrence": s.boolean("True is `overlap: skip`, false `overlap: queue`."),
        "same_node": s.boolean("In a cluster, all processes of a run use one machine."),
        "quiet": s.boolean("Keep its successful runs out of the console and default listings."),
        "namespace": s.text("For --namespace and --exclude_namespace."),
        "disable": s.boolean("Do not load it."),
        "execId": s.text("A second name in Runnerty's API."),
        "meta": s.anything("Free for your own notes."),
        "runnerty.io": s.anything("Ignored."),
    },
    required=["id"],
)

CHAIN_PATH = s.record(
    {"chain_path": s.text("A file that holds one chain."), "disable": s.boolean()},
    required=["chain_path"],
)

PLAN = s.record(
    {"$schema": s.text(), "chains": s.array(s.mapping()), "monitors": s.array(s.mapping())}
)
"""The outline only: each chain is checked by itself, so that one bad chain hides no other."""
