"""Asks a person, and holds no slot until the answer comes.

See docs/reference/executors/approvals.md.
"""

import re
import time
from datetime import datetime

from runner.sdk import (
    Attempt,
    Executor,
    ParameterError,
    Parameters,
    Parked,
    Result,
    authored,
    hookimpl,
    parse_duration,
    schema,
    show,
    typed,
)
from runner.sdk.executor import ANSWER_KEYS, Question
from runner.sdk.helpers.parameter_schema import PARAMETERS
from runner.sdk.validation import Validator

_NAME = re.compile(r"[^\W\d][\w-]*")
_MAX_DEADLINE = "3650d"


class ApprovalExecutor(Executor):
    """The `approval` executor."""

    type = "approval"
    pool = "idle"
    resumable = True
    asks_people = True
    gives_way = True
    schema = schema.record(
        {
            "message": schema.text("What is being approved."),
            "approvers": {
                **schema.texts("The users or groups that may answer. Default: any operator."),
                "minItems": 1,
            },
            "parameters": schema.keeping_types(
                {**PARAMETERS, "description": "The values that an approval gives, by name."}
            ),
            "deadline": schema.duration("It fails if nobody has answered after this long."),
            "four_eyes": schema.boolean("Whoever started the run may not answer."),
        }
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if "@" not in show(deadline := parameters.get("deadline", "@")):
            _seconds(deadline)
        if not isinstance(parameters.get("four_eyes", False), bool):
            raise ParameterError(
                "write true or false: this cannot depend on a run's values", "four_eyes"
            )
        for name, written in parameters.get("parameters", {}).items():
            if not _NAME.fullmatch(name):
                problem = (
                    "a name may have only letters, digits, _ and -, and cannot start with a digit"
                )
            elif name in ANSWER_KEYS:
                problem = "this name is reserved for the approval's result: choose another"
            else:
                problem = _problem_with(written) if isinstance(written, dict) else ""
            if problem:
                raise ParameterError(problem, "parameters", name)

    @classmethod
    def check_data(cls, parameters: Parameters) -> None:
        _approvers(parameters)

    @classmethod
    def people_named(cls, parameters: Parameters) -> list[str]:
        written = parameters.get("approvers", [])
        return [
            one for one in ([written] if isinstance(written, str) else written) if "(" not in one
        ]

    async def run(self, attempt: Attempt) -> Result | Parked:
        parameters, deadline = attempt.parameters, attempt.state.get("deadline")
        if deadline is None and "deadline" in parameters:
            deadline = attempt.started_at + _seconds(parameters["deadline"])
        until = deadline and f"{datetime.fromtimestamp(deadline, attempt.zone):%Y-%m-%d %H:%M}"
        if deadline is not None and deadline <= time.time():
            return Result(f"nobody answered by the deadline, {until}")
        question = Question(
            show(parameters.get("message")) or f"Approve {attempt.process_id}?",
            _approvers(parameters),
            typed(parameters.get("parameters", {})),
            parameters.get("four_eyes", False),
        )
        summary = "waits for approval"
        summary += f" by {' or '.join(question.approvers)}" if question.approvers else ""
        summary += f", until {until}" if until else ""
        return Parked(deadline, {"deadline": deadline}, summary, question)


def _seconds(written: object) -> float:
    seconds = parse_duration(written)
    if not show(written)[-1].isalpha() or not 0 < seconds <= parse_duration(_MAX_DEADLINE):
        raise ParameterError('write a duration of up to ten years with a unit: "2d"', "deadline")
    return seconds


def _approvers(parameters: Parameters) -> list[str]:
    written = parameters.get("approvers", [])
    listed = [written] if isinstance(written, str) else written
    names = [show(authored(name, "who may approve")).strip() for name in listed]
    if not all(names):
        raise ParameterError("a name is empty", "approvers")
    return names


def _problem_with(written: Parameters) -> str:
    if written.get("secret"):
        return "an answer is kept with the run, so it cannot be secret"
    if isinstance(written.get("required"), bool):
        return 'a value is required unless it has a "default", which may be null'
    try:
        if "@" not in show(written):
            validator = Validator(written)
            if not isinstance(written.get("default"), str | None):
                validator.check(written["default"])
    except ValueError as error:
        return str(error).partition("\n")[0][:300]
    return ""


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [ApprovalExecutor]
