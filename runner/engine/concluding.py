"""From an executor's result to the process's values, shares, files and items."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from runner.engine.built_ins import durations
from runner.engine.children import child_chains
from runner.engine.facts import Facts
from runner.engine.output import AttemptOutput
from runner.engine.output_files import evaluate_output, write_files
from runner.engine.queueing import Job, starting_facts
from runner.engine.results import Conclusion
from runner.engine.scope import RunScope
from runner.expressions.data import parse_json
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
from runner.plan.model import Process
from runner.rules.rows import filter_rows, order_rows
from runner.sdk.executor import Result
from runner.store.attempts import Status
from runner.timing.instants import iso_millis

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_LONGEST_ERROR = 2000
_LONGEST_SUMMARY = 1000


async def conclude(
    engine: "Engine", job: Job, status: Status, result: Result, output: AttemptOutput | None = None
) -> Conclusion:
    """Never raises: if the plan's handling of a result goes wrong, the attempt fails with that."""
    mask, process = engine.project.secrets.mask, job.process
    conclusion = Conclusion(
        replace(job.attempt, status=status, ended_at=engine.store.now(), code=result.code)
    )
    attempt, conclusion.was_refused = conclusion.attempt, job.refusal is not None
    conclusion.output = await output.close() if output else []
    if result.summary:
        attempt.summary = mask(result.summary[: 2 * _LONGEST_SUMMARY])[:_LONGEST_SUMMARY]

    def fail(error: str) -> None:
        attempt.error = mask(error[: 2 * _LONGEST_ERROR])[:_LONGEST_ERROR]
        conclusion.facts.own["FAILED_PROCESS_ID"] = process.id
        conclusion.facts.outside["ERROR"] = attempt.error

    is_read = process.notifications or process.outputs or process.shares or process.iterates_over
    if is_read:
        conclusion.facts = _facts(conclusion, result, output)
    if result.error is not None:
        detail = output.last_error_line() if output and status == "failed" else ""
        fail(f"{result.error}: {detail}" if detail and detail not in result.error else result.error)
    if is_read:
        scope = RunScope(engine, job.run, job.shared, process, conclusion.facts)
        for key, error in await _use_result(engine, job, scope, conclusion, result):
            if attempt.error is None:
                attempt.status = "failed"
                conclusion.facts.outside["PROCESS_EXEC_ERR_OUTPUT"] = f"{key}: {error}"
            fail("; ".join(filter(None, (attempt.error, f"{key}: {error}"))))
    return conclusion


def _facts(conclusion: Conclusion, result: Result, output: AttemptOutput | None) -> Facts:
    attempt = conclusion.attempt
    facts, ended_at = starting_facts(attempt), attempt.ended_at or 0
    facts.own["PROCESS_ENDED_AT"] = iso_millis(ended_at)
    facts.own |= durations("PROCESS", attempt.started_at or ended_at, ended_at)
    facts.outside["PROCESS_EXEC_COMMAND_EXECUTED"] = str(result.command)
    facts.extras = result.extras
    try:
        facts.outside["PROCESS_EXEC_MSG_OUTPUT"] = output.text("stdout") if output else ""
    except ValueError as error:
        facts.too_large["PROCESS_EXEC_MSG_OUTPUT"] = str(error)
    if result.error is not None:
        try:
            facts.outside["PROCESS_EXEC_ERR_OUTPUT"] = (
                output and output.text("stderr")
            ) or result.error
        except ValueError as error:
            facts.too_large["PROCESS_EXEC_ERR_OUTPUT"] = str(error)
    return facts


async def _use_result(
    engine: "Engine", job: Job, scope: RunScope, conclusion: Conclusion, result: Result
) -> list[tuple[str, Exception]]:
    """Each part is tried even if one before it fails. Returns the keys that failed."""
    process, failures = job.process, []
    try:
        _set_data(process, scope, result.data)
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
            conclusion.shared[name] = to_stored(text)
    except Exception as error:
        failures.append(("output_share", error))
    try:
        iterates = any(chain.iterable for chain in child_chains(engine.project, job.run, process))
        if process.iterates_over and result.error is None and iterates:
            conclusion.items = _items(process.iterates_over, scope)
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
            scope.facts.too_large["PROCESS_EXEC_DATA_OUTPUT"] = (
                f"it is over {MAX_VALUE_BYTES >> 20} MB"
            )
        else:
            scope.facts.outside["PROCESS_EXEC_DATA_OUTPUT"] = text


def _items(name: str, scope: RunScope) -> list[Json]:
    value = bare(scope.value(name))
    try:
        items = parse_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"{name} is not JSON: {error}") from None
    if not isinstance(items, list):
        raise ValueError(f"{name} {'is not set' if items is None else 'is not a JSON array'}")
    return items
