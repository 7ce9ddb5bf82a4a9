"""Runs a command: with /bin/sh, with no shell, or over SSH."""

from runner.sdk import (
    Attempt,
    Executor,
    ParameterError,
    Parameters,
    Result,
    confined_path,
    hookimpl,
    parse_json,
    require,
    schema,
)
from runner.sdk.command import Command, Exit
from runner.sdk.helpers import command_keys
from runner.sdk.helpers.process import run_command
from runner_executor_shell import errexit, rendering

_SSH_KEYS = ("port", "username", "password", "privateKey", "passphrase", "agent", "known_hosts")


class ShellExecutor(Executor):
    """The `shell` executor. See docs/reference/executors/shell.md."""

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
            "stdin": schema.whole(schema.text("Standard input. Default: empty.")),
            "errexit": schema.boolean("Stop at the first command that fails."),
            "outputJSON": schema.boolean("Standard output must be JSON, and becomes the data."),
            "debug": schema.boolean("Write the command to the log before running it."),
            **command_keys.KEYS,
            "host": schema.text("Run the command on this machine, over SSH."),
            # Text is let through, since a number could not show that it came from outside.
            "port": schema.integer("Default: 22.", type=["integer", "string"]),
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

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if "command" in parameters and "argv" in parameters:
            raise ParameterError('give "command" or "argv", not both', "argv")
        if "command" not in parameters and "argv" not in parameters:
            raise ValueError('"command" is missing: give it, or "argv" to run with no shell')
        if parameters.get("errexit") and "argv" in parameters:
            raise ParameterError(
                '"errexit" needs "command", because "argv" runs with no shell', "errexit"
            )
        if parameters.get("errexit"):
            errexit.shell_of(parameters["command"])
        if "host" in parameters:
            require("asyncssh", "ssh")
            if key := next((key for key in command_keys.KEYS if key in parameters), None):
                hint = ': over SSH, write "username"' * (key == "user")
                raise ParameterError(f'"{key}" works only on this machine{hint}', key)
        elif key := next((key for key in _SSH_KEYS if key in parameters), None):
            hint = ': to run as another user of this machine, write "user"' * (key == "username")
            raise ParameterError(f'"{key}" is for SSH, and needs "host"{hint}', key)
        command_keys.check(parameters)

    @classmethod
    def check_data(cls, parameters: Parameters) -> None:
        rendering.check_data(parameters)

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        invocation = rendering.render(parameters)
        note = {"command": invocation.shown, "outputJSON": bool(parameters.get("outputJSON"))}
        if parameters.get("debug"):
            attempt.output.write("stderr", f"+ {invocation.shown}\n".encode(errors="replace"))
        if "host" in parameters:
            from runner_executor_shell.ssh import run_remotely

            await attempt.save({"is_remote": True})  # so that a crash does not start it again
            return self.conclude(attempt, Exit(await run_remotely(attempt, invocation), note))
        line, folder = invocation.command, parameters.get("cwd")
        command = Command(
            ["/bin/sh", "-c", line] if isinstance(line, str) else line,
            invocation.env,
            cwd=str(confined_path(folder)) if folder else None,
            stdin=invocation.stdin,
            note=note,
            **command_keys.settings(parameters),
        )
        return self.conclude(attempt, await run_command(attempt, command))

    def conclude(self, attempt: Attempt, ended: Exit) -> Result:
        code, command = ended.code, ended.note["command"]
        if ended.error or not ended.note["outputJSON"]:
            return Result(ended.error, code, command=command)
        try:
            data = parse_json(attempt.output.text("stdout"))
        except ValueError as error:
            return Result(f"outputJSON: the output is not JSON: {error}", code, command=command)
        return Result(code=code, data=data, extras={"json": data}, command=command)


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [ShellExecutor]
