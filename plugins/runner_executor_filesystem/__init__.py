"""Lists, makes, moves and removes local files, with the keys of Runnerty's executor."""

import asyncio
import threading

from runner.sdk import Attempt, Executor, ParameterError, Parameters, Result, hookimpl, schema
from runner_executor_filesystem.listing import FIELDS
from runner_executor_filesystem.operations import OPERATIONS, Operation, mode_of

_ORDER = schema.record(
    {
        "attribute": schema.either(
            "string", "array", of=schema.array(schema.choice(FIELDS), "The fields to sort by.")
        ),
        "order": schema.choice(("asc", "desc")),
    },
    required=["attribute"],
)
_NEEDS = {
    "mv": ("destinationPath",),
    "symlink": ("destinationPath",),
    "chmod": ("permissionsMode", "permissionMode"),
    "chown": ("uid", "guid", "gid"),
}
"""For an operation, the keys of which it needs one. No other operation takes them."""


class FileSystemExecutor(Executor):
    """The `filesystem` executor. See docs/reference/executors/filesystem.md."""

    type = "filesystem"
    gives_way = True
    pool = "network"
    schema = schema.record(
        {
            "operation": schema.choice(OPERATIONS),
            "path": schema.texts("A path or a pattern, or a list of them."),
            "destinationPath": schema.text("Where `mv` moves to, or the link that is to be made."),
            "permissionsMode": schema.text("For `chmod`, in octal, such as 640."),
            "permissionMode": schema.text("Same as `permissionsMode`."),
            "uid": schema.integer("For `chown`, the user's number.", minimum=0),
            "guid": schema.integer("For `chown`, the group's number.", minimum=0),
            "gid": schema.integer("Same as `guid`.", minimum=0),
            "options": schema.record({"orderBy": _ORDER}),
            "insensitiveCase": {
                "deprecated": True,
                "description": "Case always matters in a pattern.",
            },
        },
        required=["operation", "path"],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        operation = parameters["operation"]
        needed = _NEEDS.get(operation, ())
        if needed and parameters.keys().isdisjoint(needed):
            raise ValueError(f'{operation} needs "{needed[0]}"')
        for key in parameters.keys() & {key for keys in _NEEDS.values() for key in keys}:
            if operation in OPERATIONS and key not in needed:
                raise ParameterError(f"{operation} does not use this key", key)
            if key.endswith("Mode") and "@" not in parameters[key]:
                mode_of(parameters[key])

    async def run(self, attempt: Attempt) -> Result:
        self.check(attempt.parameters)
        stopped = threading.Event()
        try:
            return await asyncio.to_thread(Operation(attempt.parameters, stopped).run)
        finally:
            stopped.set()


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [FileSystemExecutor]
