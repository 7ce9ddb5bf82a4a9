"""Files on other machines: the `remote-files` trigger and the `transfer` executor."""

from runner.sdk import Executor, Trigger, hookimpl
from runner_remote_files.transfer import TransferExecutor
from runner_remote_files.trigger import RemoteFilesTrigger


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [RemoteFilesTrigger]


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [TransferExecutor]
