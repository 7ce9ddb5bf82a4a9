"""Calls a Python function, in an interpreter of its own so that it can crash or be killed."""

import json
import os
import re
import sys
import tempfile

from runner.sdk import (
    MAX_VALUE_BYTES,
    Attempt,
    Executor,
    Json,
    Outside,
    ParameterError,
    Parameters,
    Result,
    Text,
    authored,
    describe_exit,
    hookimpl,
    parse_json,
    run_process,
    schema,
)
from runner.sdk.helpers.environment import environment

_CHILD = os.path.join(os.path.dirname(os.path.realpath(__file__)), "child.py")
_FUNCTION = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


class PythonExecutor(Executor):
    """The `python` executor, which calls one function in a child interpreter."""

    type = "python"
    schema = schema.record(
        {
            "function": schema.text('What to call, as "module:function".'),
            "parameters": schema.mapping(description="Given to it as keyword arguments."),
            "python": schema.text("The interpreter. Default: runner's own."),
            "cwd": schema.text("The working directory, where modules are looked for first."),
            "env": schema.mapping(schema.scalar(), "Variables added to the environment."),
        },
        required=["function"],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if "@" not in parameters["function"]:
            _function(parameters)

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        function = _function(parameters)
        arguments = {
            authored(name, "a parameter's name"): _typed(value)
            for name, value in parameters.get("parameters", {}).items()
        }
        python = authored(parameters.get("python"), "the interpreter") or sys.executable
        # A file, not a pipe: nothing has to read it meanwhile, however large the answer.
        with tempfile.TemporaryFile() as file:
            code = await run_process(
                attempt,
                [python, "-u", _CHILD, str(file.fileno())],
                env=environment(parameters.get("env", {}), 'give it in "parameters"'),
                cwd=authored(parameters.get("cwd"), "the folder that modules come from") or None,
                stdin=json.dumps({"function": function, "parameters": arguments}).encode(),
                pass_fds=[file.fileno()],
            )
            file.seek(0)
            answer = file.read(min(os.fstat(file.fileno()).st_size, MAX_VALUE_BYTES + 1))
        if code:
            reason = answer.decode(errors="replace").partition("\n")[0] if code == 1 else ""
            return Result(reason or describe_exit(code), code, command=function)
        try:
            data = _returned(answer)
        except ValueError as error:
            return Result(f"the return value is {error}", code, command=function)
        extras = data if isinstance(data, dict | list) else None
        return Result(code=code, data=data, extras=extras, command=function)


def _function(parameters: Parameters) -> str:
    function = authored(parameters["function"], "the function")
    if not _FUNCTION.fullmatch(function) or ".py:" in function:
        raise ParameterError(
            f'{function!r} is not "module:function": for run() in jobs/load.py, write '
            '"jobs.load:run"',
            "function",
        )
    return function


def _typed(value: Json) -> Json:
    """Give each outside value that stands alone the JSON type that it came with."""
    match value:
        case Text(pieces=(Outside(escaped=None) as lone,)):
            return lone.value
        case dict():
            return {key: _typed(child) for key, child in value.items()}
        case list():
            return list(map(_typed, value))
    return value


def _returned(answer: bytes) -> Json:
    if len(answer) > MAX_VALUE_BYTES:
        raise ValueError(f"over {MAX_VALUE_BYTES >> 20} MB: write it to a file")
    return parse_json(answer.decode()) if answer else None


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [PythonExecutor]
