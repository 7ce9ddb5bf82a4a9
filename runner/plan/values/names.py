"""The names of the values that runner itself supplies."""

from runner.expressions.scope import ENV_PREFIX

EXEC_PREFIX = "PROCESS_EXEC_"
STDOUT = "PROCESS_EXEC_MSG_OUTPUT"
STDERR = "PROCESS_EXEC_ERR_OUTPUT"
DATA_OUTPUT = "PROCESS_EXEC_DATA_OUTPUT"
OUTPUTS = (STDOUT, STDERR, DATA_OUTPUT)

OF_ITEM = ("item", "item_index")
"""Those of a process with `for_each`."""

BUILT_IN = frozenset(
    (
        *("RUN_ID", "RUN_URL", "RUN_STATUS", "TRIGGER_ID", "SCHEDULED_AT", "STARTED_BY"),
        *("CHAIN_ID", "CHAIN_NAME", "CHAIN_EXEC_ID", "CHAIN_QUEUE", "CHAIN_STARTED_AT"),
        *("CHAIN_RETRIES", "CHAIN_RETRIES_COUNT"),
        *("CHAIN_DURATION_SECONDS", "CHAIN_DURATION_HUMANIZED"),
        *("CHAIN_UID", "CHAIN_PARENT_UID", "CHAIN_PARENT_PROCESS_UID"),
        *("CHAIN_EXECUTION_ID", "CHAIN_PARENT_EXECUTION_ID"),
        *("PROCESS_ID", "PROCESS_NAME", "PROCESS_EXEC_ID", "PROCESS_EXEC_COMMAND"),
        *("PROCESS_RETRIES", "PROCESS_RETRIES_COUNT", "PROCESS_STARTED_AT", "PROCESS_ENDED_AT"),
        *("PROCESS_DURATION_SECONDS", "PROCESS_DURATION_HUMANIZED"),
        *("PROCESS_UID", "PROCESS_PARENT_UID"),
        *("PROCESS_EXECUTION_ID", "PROCESS_PARENT_EXECUTION_ID"),
        *("FAILED_PROCESS_ID", "ERROR", "ALERT_STATE", "ALERT_FAILURES"),
        *("ALERT_DEADLINE", "ALERT_EXPECTED_AT"),
    )
)
"""Each is empty, and not missing, where it does not apply."""


def is_built_in(name: str) -> bool:
    return name in BUILT_IN or name.startswith((EXEC_PREFIX, ENV_PREFIX))
