"""From an executor's result to the process's values, shares, files and items."""

import asyncio

from runner.engine.attempts import AttemptResult
from runner.engine.child_runs import child_chains
from runner.engine.effects import Claim
from runner.engine.values.built_ins import durations
from runner.engine.values.event_values import EventValues, starting_values
from runner.engine.values.scope import RunScope
from runner.expressions.data import parse_json
from runner.expressions.secrets import Secrets
from runner.expressions.template import evaluate
from runner.expressions.values import (
    MAX_VALUE_BYTES,
    Json,
    authored,
    bare,
    join,
    to_json,
    to_stored,
)
from runner.node.attempts.output import AttemptOutput
from runner.node.attempts.output_files import evaluate_output, write_files
from runner.plan.model import Process, Project
from runner.rules.rows import filter_rows, order_rows
from runner.sdk.executor import Result
from runner.store.queries.attempts import Status
from runner.timing.instants import iso_millis

_MAX_ERROR_LENGTH = 2000
_MAX_SUMMARY_LENGTH = 1000


def short_summary(secrets: Secrets, text: str) -> str | None:
    """An executor's note as an attempt's row keeps it."""
    return _masked_start(secrets, text, _MAX_SUMMARY_LENGTH) if text else None


def _masked_start(secrets: Secrets, text: str, length: int) -> str:
    return secrets.mask(text[: 2 * length])[:length]  # masked first: a cut could halve a secret


async def build_result(
    project: Project,
    claim: Claim,
    now: float,
    status: Status,
    returned: Result,
    output: AttemptOutput,
) -> AttemptResult:
    """Apply the plan to what an executor returned. If that goes wrong, the attempt fails."""
    process = claim.process
    result = AttemptResult(claim.attempt.ended(status, now))
    attempt, result.was_refused = result.attempt, claim.refusal is not None
    attempt.code = returned.code
    attempt.summary = short_summary(project.secrets, returned.summary)
    result.output = await output.close()

    def fail(error: str) -> None:
        attempt.error = _masked_start(project.secrets, error, _MAX_ERROR_LENGTH)
        result.values.own["FAILED_PROCESS_ID"] = process.id
        result.values.outside["ERROR"] = attempt.error

    is_read = process.notifications or process.outputs or process.shares or process.iterates_over
    if is_read:
        result.values = _values(result, returned, output)
    if returned.error is not None:
        detail = output.last_error_line() if status == "failed" else ""
        fail(
            f"{returned.error}: {detail}"
            if detail and detail not in returned.error
            else returned.error
        )
    if is_read:
        scope = RunScope(project, claim.run, claim.shared, process, result.values)
        for key, error in await _use_result(project, claim, scope, result, returned):
            if attempt.error is None:
                attempt.status = "failed"
                result.values.outside["PROCESS_EXEC_ERR_OUTPUT"] = f"{key}: {error}"
            fail("; ".join(filter(None, (attempt.error, f"{key}: {error}"))))
    return result


def _values(result: AttemptResult, returned: Result, output: AttemptOutput) -> EventValues:
    attempt = result.attempt
    values, ended_at = starting_values(attempt), attempt.ended_at or 0
    values.own["PROCESS_ENDED_AT"] = iso_millis(ended_at)
    values.own |= durations("PROCESS", attempt.started_at or ended_at, ended_at)
    values.outside["PROCESS_EXEC_COMMAND_EXECUTED"] = str(returned.command)
    values.extras = returned.extras
    try:
        values.outside["PROCESS_EXEC_MSG_OUTPUT"] = output.text("stdout")
    except ValueError as error:
        values.too_large["PROCESS_EXEC_MSG_OUTPUT"] = str(error)
    if returned.error is not None:
        try:
            values.outside["PROCESS_EXEC_ERR_OUTPUT"] = output.text("stderr") or returned.error
        except ValueError as error:
            values.too_large["PROCESS_EXEC_ERR_OUTPUT"] = str(error)
    return values


async def _use_result(
    project: Project, claim: Claim, scope: RunScope, result: AttemptResult, returned: Result
) -> list[tuple[str, Exception]]:
    """Filter the data, share, list the items and write the files. Returns the keys that failed.

    Each part is tried even if one before it fails.
    """
    process, failures = claim.process, []
    try:
        _set_data(process, scope, returned.data)
    except Exception as error:
        failures.append(("data output", error))
    try:
        for share in process.shares:
            name = "_".join(
                authored(evaluate(part, scope), "a value's name")
                for part in (share.key, share.name)
            )
            scope.newly_shared[name] = text = join([evaluate(share.value, scope)])
            if len(text) > MAX_VALUE_BYTES:
                raise ValueError(f"{name} is over {MAX_VALUE_BYTES >> 20} MB")
            result.shared[name] = to_stored(text)
    except Exception as error:
        failures.append(("output_share", error))
    try:
        iterates = any(chain.iterable for chain in child_chains(project, claim.run, process))
        if process.iterates_over and returned.error is None and iterates:
            result.items = _items(process.iterates_over, scope)
    except Exception as error:
        failures.append(("output_iterable", error))
    try:
        if process.outputs:
            await asyncio.to_thread(
                write_files, [evaluate_output(one, scope) for one in process.outputs]
            )
    except Exception as error:
        failures.append(("output", error))
    return failures


def _set_data(process: Process, scope: RunScope, data: Json) -> None:
    if isinstance(data, list):
        if process.output_filter:
            data = filter_rows(data, process.output_filter, scope)
        data = order_rows(data, process.output_order)
    if data is not None:
        text = str(data) if isinstance(data, str) else to_json(data)
        if len(text) > MAX_VALUE_BYTES:
            scope.values.too_large["PROCESS_EXEC_DATA_OUTPUT"] = (
                f"it is over {MAX_VALUE_BYTES >> 20} MB"
            )
        else:
            scope.values.outside["PROCESS_EXEC_DATA_OUTPUT"] = text


def _items(name: str, scope: RunScope) -> list[Json]:
    value = bare(scope.value(name))
    try:
        items = parse_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"{name} is not JSON: {error}") from None
    if not isinstance(items, list):
        raise ValueError(f"{name} {'is not set' if items is None else 'is not a JSON array'}")
    return items
