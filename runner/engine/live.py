"""A run in memory: the replay of its steps."""

import json
from typing import TypedDict, cast

from runner.expressions.values import Json, from_stored
from runner.plan.model import Chain
from runner.rules.flow import Progress, State
from runner.store.runs import RunRow

ITEMS = ""
"""Stands for the parent process of the items that an iterable chain was started with."""


class Inputs(TypedDict, total=False):
    """What a run was started with."""

    trigger: dict[str, Json]
    fallbacks: dict[str, Json]
    operator: dict[str, Json]
    custom: dict[str, Json]
    """The `custom_values` of its trigger: the author's, not yet evaluated."""
    item: list[Json]
    """One item of outside data, in a list because it may be null."""
    fields: dict[str, Json]
    """An item whose fields keep their marks."""
    items: list[Json]
    """The run does nothing itself, and has a child run for each."""
    shared: dict[str, Json]
    """What the run that caused it had shared."""
    only: list[str]
    """The processes to run, the first of them whatever it depends on."""
    alone: bool
    """It starts no dependent or child chain."""


class LiveRun:
    def __init__(self, row: RunRow, chain: Chain, inputs: Inputs | None = None) -> None:
        self.row = row
        self.chain = chain
        self.inputs: Inputs = json.loads(row.inputs) if inputs is None else inputs
        self.parent: LiveRun | None = None
        self.last_step = 0
        self.shared = {name: from_stored(v) for name, v in self.inputs.get("shared", {}).items()}
        self.retries_count = 0
        self.not_before = 0.0
        self.killed: str | None = None
        self._begin_pass()

    def _begin_pass(self) -> None:
        self.errors: dict[str, str] = {}
        self.broods: dict[str, int] = {}
        """For each process that started child runs, the step that did."""
        self.open_broods: set[str] = set()
        self.failed_broods: dict[str, str] = {}
        self.brood_facts: dict[str, Json] = {}
        self._reset_progress()

    def _reset_progress(self) -> None:
        self.progress = Progress(
            self.chain, may_retry=self.retries_count < self.chain.retries.count
        )
        self.progress.halted = "items" in self.inputs
        if only := set(self.inputs.get("only", ())):
            for process in self.chain.processes.values():
                if process.id not in only:
                    self.progress.enter(process, "bypassed")

    @property
    def failure(self) -> tuple[str, str] | None:
        """The process that fails the run, and why."""
        if ITEMS in self.failed_broods:
            return ITEMS, self.failed_broods[ITEMS]
        failed = self.progress.failed
        return None if failed is None else (failed, self.errors.get(failed, ""))

    def apply(self, number: int, process: str | None, kind: str, data: Json) -> None:
        self.last_step = number
        if process is None:
            self._apply_to_run(kind, data)
        elif kind == "children":
            self.broods.setdefault(process, number)
            self.brood_facts.setdefault(process, data)
            self.open_broods.add(process)
            self.failed_broods.pop(process, None)
        elif kind == "child_failed":
            self.failed_broods[process] = data["error"]
        elif kind == "children_done":
            self.open_broods.discard(process)
        else:
            if data:
                self.shared |= {name: from_stored(v) for name, v in data.get("shared", {}).items()}
                if "error" in data:
                    self.errors[process] = data["error"]
            self.progress.enter(self.chain.processes[process], cast(State, kind))

    def _apply_to_run(self, kind: str, data: Json) -> None:
        if kind == "kill":
            self.killed = data["reason"]
            self.progress.halted = True
        elif kind == "retry":
            self.retries_count += 1
            self.not_before = data["not_before"]
            self._begin_pass()
        elif kind == "resume":
            before, self.killed = self.progress.states, None
            self._reset_progress()
            for process_id, state in before.items():
                # One that failed only through its children has run: they go on, it does not.
                if state == "end" or process_id in self.failed_broods:
                    kept: State = "end" if state == "end" else "waiting"
                    self.progress.enter(self.chain.processes[process_id], kept)
