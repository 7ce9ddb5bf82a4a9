"""Runs a command with /bin/sh."""

from runner.sdk import (
    Attempt,
    Executor,
    Result,
    describe_exit,
    hookimpl,
    join,
    parse_json,
    run_process,
    schema,
)
from runner_executor_shell.rendering import render


class ShellExecutor(Executor):
    type = "shell"
    schema = schema.record(
        {
            "command": schema.text("Run by /bin/sh."),
            "args": schema.array(schema.scalar(), "Added to the command with spaces, unquoted."),
            "outputJSON": schema.boolean("Standard output must be JSON, and becomes the data."),
        },
        required=["command"],
    )

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        words = (part for argument in parameters.get("args", ()) for part in (" ", argument))
        command = join([parameters["command"], *words])
        script, variables = render(command)
        code = await run_process(attempt, ["/bin/sh", "-c", script], env=variables)
        if code or not parameters.get("outputJSON"):
            return Result(describe_exit(code), code, command=command)
        try:
            data = parse_json(attempt.output.text("stdout"))
        except ValueError as error:
            return Result(f"outputJSON: the output is not JSON: {error}", code, command=command)
        return Result(code=code, data=data, extras={"json": data}, command=command)


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [ShellExecutor]
