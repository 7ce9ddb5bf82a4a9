"""Calls a Python function, in a process of its own so that it can crash or be killed."""

import json
import os
import re
import sys

from runner.sdk import (
    MAX_VALUE_BYTES,
    Attempt,
    Executor,
    Json,
    ParameterError,
    Parameters,
    Result,
    authored,
    hookimpl,
    parse_json,
    schema,
    typed,
)
from runner.sdk.command import Command, Exit
from runner.sdk.helpers import command_keys
from runner.sdk.helpers.environment import environment
from runner.sdk.helpers.process import run_command

_CHILD = os.path.join(os.path.dirname(os.path.realpath(__file__)), "child.py")
_MODULE = re.compile(r"\w+(\.\w+)*")
_FUNCTION = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_NEVER_CALLED = (
    "Python exited before it called the function: a module exits when it is imported, "
    'or "python" names a script that does not pass its arguments on'
)


class PythonExecutor(Executor):
    """The `python` executor, which calls one function in a child interpreter."""

    type = "python"
    schema = schema.record(
        {
            "function": schema.text('What to call, as "module:function".'),
            "parameters": schema.keeping_types(
                schema.mapping(description="Given to it as keyword arguments.")
            ),
            "python": schema.text("The interpreter. Default: runner's own."),
            "preload": schema.array(
                schema.text(), "Modules that are imported once, and not again for each call."
            ),
            "cwd": schema.text("The working directory, where modules are looked for first."),
            "env": schema.mapping(schema.scalar(), "Variables added to the environment."),
            **command_keys.KEYS,
        },
        required=["function"],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if "@" not in parameters["function"]:
            _function(parameters)
        for name in parameters.get("preload", ()):
            if "@" not in name:
                _module(name)
        command_keys.check(parameters)

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        function = _function(parameters)
        arguments = {
            authored(name, "a parameter's name"): typed(value)
            for name, value in parameters.get("parameters", {}).items()
        }
        python = authored(parameters.get("python"), "the interpreter") or sys.executable
        preload = [_module(name) for name in parameters.get("preload", ())]
        request = {"function": function, "parameters": arguments, "preload": preload}
        command = Command(
            [python, "-u", _CHILD],
            environment(parameters.get("env", {}), 'give it in "parameters"'),
            cwd=authored(parameters.get("cwd"), "the folder that modules come from") or None,
            stdin=json.dumps(request).encode(),
            has_answer=True,
            note=function,
            fork_server=[python, "-u", _CHILD, "--serve", *preload],
            **command_keys.settings(parameters),
        )
        return self.conclude(attempt, await run_command(attempt, command))

    def conclude(self, attempt: Attempt, ended: Exit) -> Result:
        code, function = ended.code, ended.note
        if ended.error:
            answer = ended.answer.lstrip() if code == 1 else b""
            raised = answer.decode(errors="replace").partition("\n")[0]
            return Result(ended.limit_hit or raised or ended.error, code, command=function)
        if not (ended.answer or ended.answer_lacks):
            return Result(_NEVER_CALLED, code, command=function)
        try:
            data = _returned(ended)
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


def _module(written: Json) -> str:
    name: str = authored(written, "a module to preload")
    if not _MODULE.fullmatch(name) or name.endswith(".py"):
        raise ParameterError(
            f'{name!r} is not the name of a module: for jobs/load.py, write "jobs.load"', "preload"
        )
    return name


def _returned(ended: Exit) -> Json:
    if ended.answer_lacks:
        raise ValueError(f"not whole: {ended.answer_lacks}")
    if len(answer := ended.answer) > MAX_VALUE_BYTES:
        raise ValueError(f"over {MAX_VALUE_BYTES >> 20} MB: write it to a file")
    return parse_json(answer.decode()) if answer.strip() else None


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [PythonExecutor]
