"""What `@RESULT` does to a chain: a reader depends on the process, which keeps its result."""

import re
from collections.abc import Container, Mapping
from dataclasses import replace

from runner.expressions.conditions import AllOf, StateTest, state_tests_in
from runner.expressions.parser import Language
from runner.expressions.template import Compiled
from runner.expressions.values import Json
from runner.plan.model import Process
from runner.plan.problems import unknown
from runner.plan.values.reads import results_read
from runner.sdk.plugin import Keys, ParameterError

_RESULT_CALL = re.compile(r"@RESULT\(", re.IGNORECASE)
READ_BY_TRIGGERS = "runner.read_by_triggers"
"""A run's document has no triggers. This key keeps those of their texts that read a result."""
_READ_BEFORE = ("exec", "with", "for_each", "pools", "depends_process")
_READ_AFTER = ("repeat", "output", "output_share", "output_filter")
"""There a process may also read its own result."""


def with_results(
    processes: dict[str, Process], document: Mapping[str, Json], language: Language
) -> dict[str, Process]:
    """Return the processes with their implied dependencies. Raises `ParameterError`."""
    kept = {process.id for process in processes.values() if process.keeps_result}
    if not _RESULT_CALL.search(str(document)):
        return _keeping(processes, kept, ())
    replies = language.compile(document.get(READ_BY_TRIGGERS))
    named = results_read(replies, processes) & processes.keys()

    def read(written: Json, *keys: str | int) -> set[str]:
        names = results_read(language.compile(written), processes)
        for name in sorted(names - processes.keys()):
            raise ParameterError(f"@RESULT: {unknown('process', name, processes)}", *keys)
        named.update(names)
        return names

    for key in ("custom_values", "pools", "input"):
        if read(document.get(key), key):
            message = "@RESULT is not known yet when this is read: write it in the process"
            raise ParameterError(message, key)
    read(document.get("notifications"), "notifications")
    for name in read(document.get("result"), "result"):
        if processes[name].is_final:
            raise ParameterError(
                f"the chain's result is computed before {name} runs,"
                " since that process is in finally",
                "result",
            )

    linked = {}
    for process in processes.values():
        written = _at(document, process.keys)
        read(written.get("notifications"), *process.keys, "notifications")
        needed: set[str] = set()
        for key in (*_READ_BEFORE, *_READ_AFTER):
            names = read(written.get(key), *process.keys, key)
            if process.id in names and key in _READ_BEFORE:
                message = f"{process.id} has no @RESULT before it has run"
                raise ParameterError(message, *process.keys, key)
            needed |= names - {process.id}
        if process.is_final:  # cleanup is never skipped for a result that it could do without
            needed = {name for name in needed if processes[name].is_final}
        linked[process.id] = _depending(process, needed)
    return _keeping(linked, kept | named, named)


def _at(document: Mapping[str, Json], keys: Keys) -> Compiled:
    return document[str(keys[0])][keys[1]]


def _depending(process: Process, needed: set[str]) -> Process:
    named = {test.process for test in state_tests_in(process.condition)}
    if not (tests := [StateTest("$end", name) for name in sorted(needed - named)]):
        return process
    own = process.condition
    terms = () if own is None else own.terms if isinstance(own, AllOf) else (own,)
    return replace(process, condition=AllOf((*terms, *tests)))


def _keeping(
    processes: dict[str, Process], kept: set[str], named: Container[str]
) -> dict[str, Process]:
    for name in kept:
        process = replace(processes[name], keeps_result=True, has_readers=name in named)
        if for_each := process.for_each:
            each = replace(for_each.each, keeps_result=True)
            process = replace(process, for_each=replace(for_each, each=each))
        processes[name] = process
    return processes
