"""From an executor's result to the process's values, shares, files and items."""

from runner.engine.attempts import AttemptResult
from runner.engine.child_runs import child_chains
from runner.engine.effects import Claim
from runner.engine.values.built_ins import durations
from runner.engine.values.event_values import EventValues, starting_values
from runner.engine.values.execution import stored_items
from runner.engine.values.masking import run_secrets
from runner.engine.values.scope import RunScope, share_name
from runner.expressions.conditions import holds
from runner.expressions.secrets import Secrets
from runner.expressions.stored import as_partial, to_stored
from runner.expressions.template import Compiled, evaluate_keeping_types
from runner.expressions.values import (
    MAX_VALUE_BYTES,
    Json,
    Outside,
    Value,
    bare,
    incomplete,
    join,
    to_json,
)
from runner.node.attempts.output import AttemptOutput
from runner.node.attempts.output_files import evaluate_output, write_files
from runner.plan.model import Process, Project
from runner.plan.values.names import DATA_OUTPUT, STDERR, STDOUT
from runner.plan.values.reads import after_attempt, may_read
from runner.rules.rows import filter_rows, order_rows
from runner.sdk.executor import Result, Stream
from runner.store.queries.attempts import Status
from runner.threads import in_thread
from runner.timing.instants import iso_millis

_MAX_ERROR_LENGTH = 2000
_MAX_SUMMARY_LENGTH = 1000
_MAX_NAMED_BYTES, _MAX_OTHER_BYTES = 2**23, 2**17
"""More than a notification keeps of an output that it names, and of one that it does not."""
_STREAMS: tuple[tuple[str, Stream], ...] = ((STDOUT, "stdout"), (STDERR, "stderr"))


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
    process, secrets = claim.process, run_secrets(project, claim.run)
    result = AttemptResult(claim.attempt.ended(status, now))
    attempt = result.attempt
    attempt.code = returned.code
    attempt.summary = short_summary(secrets, returned.summary)
    result.output = await output.close()

    def fail(error: str) -> None:
        attempt.error = _masked_start(secrets, error, _MAX_ERROR_LENGTH)
        result.values.own["FAILED_PROCESS_ID"] = process.id
        result.values.outside["ERROR"] = attempt.error

    is_read = process.keeps_result or _reads_its_values(process)
    if is_read:
        result.values = _values(process, result, returned, output)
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
                result.values.outside[STDERR] = f"{key}: {error}"
            fail("; ".join(filter(None, (attempt.error, f"{key}: {error}"))))
    result.was_refused = returned.is_own_fault or (returned.error is None and bool(attempt.error))
    return result


def _values(
    process: Process, result: AttemptResult, returned: Result, output: AttemptOutput
) -> EventValues:
    attempt = result.attempt
    values, ended_at = starting_values(attempt), attempt.ended_at or 0
    values.own["PROCESS_ENDED_AT"] = iso_millis(ended_at)
    values.own |= durations("PROCESS", attempt.started_at or ended_at, ended_at)
    values.outside["PROCESS_EXEC_COMMAND_EXECUTED"] = str(returned.command)
    values.extras = returned.extras
    if returned.error is None:
        values.own[STDERR] = ""
    for name, stream in _STREAMS[: 1 if returned.error is None else 2]:
        try:
            text = output.text(stream, _bytes_used(process, name, returned))
            values.outside[name] = text or (returned.error if name == STDERR else "")
        except ValueError as error:
            values.too_large[name] = str(error)
    return values


def _bytes_used(process: Process, name: str, returned: Result) -> int | None:
    """How much of an output stream the plan has a use for. None is all of it."""
    is_result = name == STDOUT and process.keeps_result and returned.data is None
    if is_result or name == process.iterates_over or may_read(after_attempt(process), name):
        return None
    return _MAX_NAMED_BYTES if name in str(process.notifications) else _MAX_OTHER_BYTES


async def _use_result(
    project: Project, claim: Claim, scope: RunScope, result: AttemptResult, returned: Result
) -> list[tuple[str, Exception]]:
    """Filter the data, share, list the items and write the files. Returns the keys that failed.

    Each part is tried even if one before it fails.
    """
    process, failures, data = claim.process, [], None
    try:
        if process.output_filter or process.for_each:  # either may take a while
            data = await in_thread(_take_data, process, scope, returned)
        else:
            data = _take_data(process, scope, returned)
    except Exception as error:
        failures.append(("data output", error))
    try:
        if process.keeps_result and returned.error is None and not failures:
            result.result = _stored_result(process, scope, returned, data)
            scope.new_results[process.id] = result.result
    except Exception as error:
        failures.append(("result", error))
    try:
        if (until := process.repeat and process.repeat.until) and returned.error is None:
            result.not_yet = not failures and not holds(until, scope)
    except Exception as error:
        failures.append(("until", error))
    try:
        for share in process.shares:
            name = share_name(share, scope)
            scope.newly_shared[name] = result.shared[name] = _shared(
                name, share.value, scope, has_failed=returned.error is not None
            )
    except Exception as error:
        failures.append(("output_share", error))
    try:
        iterates = any(chain.iterable for chain in child_chains(project, claim.run, process))
        if (listed := process.iterates_over) and returned.error is None and iterates:
            value = scope.value(listed)  # raises if it is too large
            value = data if listed == DATA_OUTPUT else value
            result.items = await in_thread(stored_items, value, scope, listed)
    except Exception as error:
        failures.append(("output_iterable", error))
    try:
        if process.outputs:
            await in_thread(write_files, [evaluate_output(one, scope) for one in process.outputs])
    except Exception as error:
        failures.append(("output", error))
    return failures


def _take_data(process: Process, scope: RunScope, returned: Result) -> Value:
    """Set the data output, and return the data with its marks."""
    if process.delegates and not _reads_its_values(process):
        return None  # its result is in stored form already, and may be very long
    data = _filtered_data(process, scope, returned)
    _set_data_output(scope.values, data)
    return data


def _reads_its_values(process: Process) -> bool:
    uses = process.notifications, process.outputs, process.shares, process.iterates_over
    return any(uses) or process.repeat is not None


def _filtered_data(process: Process, scope: RunScope, returned: Result) -> Value:
    """The executor's data after `output_filter` and `output_order`, with its marks."""
    if process.delegates:
        return scope.restored(returned.data)
    data = returned.data
    if isinstance(data, list):
        if process.output_filter:
            data = filter_rows(data, process.output_filter, scope)
        data = order_rows(data, process.output_order)
    if data is None or returned.is_authored:
        return data
    if isinstance(data, str):
        return Outside(bare(data), is_output=True)
    return Outside(data, is_json=isinstance(data, list))


def _set_data_output(values: EventValues, data: Value) -> None:
    if data is not None:
        plain = bare(data)
        values.has_json_data = not isinstance(plain, str)
        text = to_json(plain) if values.has_json_data else plain
        if len(text) > MAX_VALUE_BYTES:
            values.too_large[DATA_OUTPUT] = f"it is over {MAX_VALUE_BYTES >> 20} MB"
        else:
            values.outside[DATA_OUTPUT] = text


def _stored_result(process: Process, scope: RunScope, returned: Result, data: Value) -> Json:
    """What `@RESULT` reads: the data output, or else the standard output."""
    if process.delegates:
        return to_stored(None) if returned.data is None else returned.data
    printed = scope.values.get(STDOUT if data is None else DATA_OUTPUT)  # raises if too large
    if data is None:
        data = Outside(bare(printed).rstrip("\r\n"), is_output=True)
    return scope.stored(data)


def _shared(name: str, compiled: Compiled, scope: RunScope, *, has_failed: bool) -> Json:
    """A value to share, in stored form. If it misses a value, so will those who read it."""
    before = len(scope.missing)
    value = evaluate_keeping_types(compiled, scope)
    if len(join([value])) > MAX_VALUE_BYTES:
        raise ValueError(f"{name} is over {MAX_VALUE_BYTES >> 20} MB")
    missing = scope.missing[before:]
    stored = scope.stored(incomplete(value, missing))
    return as_partial(stored) if missing or (has_failed and may_read(compiled, STDOUT)) else stored
