"""Runs a command with /bin/sh."""

from runner.sdk import (
    Attempt,
    Executor,
    Result,
    authored,
    confined_path,
    describe_exit,
    hookimpl,
    join,
    parse_json,
    run_process,
    schema,
    show,
)
from runner_executor_shell.rendering import render


class ShellExecutor(Executor):
    type = "shell"
    schema = schema.record(
        {
            "command": schema.text("Run by /bin/sh."),
            "args": schema.array(schema.scalar(), "Added to the command with spaces, unquoted."),
            "argv": schema.array(
                schema.scalar(), "A program and its arguments, run with no shell.", minItems=1
            ),
            "cwd": schema.text("The working directory. Default: runner's."),
            "env": schema.mapping(schema.scalar(), "Variables added to the environment."),
            "stdin": schema.text("Standard input. Default: empty."),
            "outputJSON": schema.boolean("Standard output must be JSON, and becomes the data."),
            "debug": schema.boolean("Write the command to the log before running it."),
            "host": schema.text("Run the command on this machine, over SSH."),
            "port": schema.integer("Default: 22.", minimum=1, maximum=65535),
            "username": schema.text("Default: the user that runner runs as."),
            "password": schema.secret(),
            "privateKey": schema.text("The path of a private key. Default: those in ~/.ssh."),
            "passphrase": schema.secret("Unlocks the private key."),
            "agent": schema.text("The path of an SSH agent's socket. Default: $SSH_AUTH_SOCK."),
            "known_hosts": schema.text(
                "The file of trusted host keys. Default: ~/.ssh/known_hosts."
            ),
        },
    )

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        if "host" in parameters:
            raise ValueError("host is not supported")
        env = {
            authored(k, "a variable's name"): show(v) for k, v in parameters.get("env", {}).items()
        }
        head = parameters.get("argv") or [parameters["command"]]
        words = [*head, *parameters.get("args", ())]
        command = join([part for word in words for part in (" ", word)][1:])
        if "argv" in parameters:
            argv = list(map(show, words))
        else:
            script, variables = render(command)
            argv, env = ["/bin/sh", "-c", script], env | variables
        code = await run_process(
            attempt,
            argv,
            env=env,
            cwd=confined_path(parameters["cwd"]) if "cwd" in parameters else None,
            stdin=parameters["stdin"].encode() if "stdin" in parameters else None,
        )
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
