"""Matching a freshly loaded plan with what the store remembers of earlier ones."""

import shlex
from dataclasses import replace

from runner.engine.pause import stranded
from runner.engine.trigger_keys import with_stored_keys
from runner.plan.model import Project
from runner.plan.problems import Problem
from runner.store.store import Store


def matched_with_store(project: Project, store: Store) -> Project:
    """Give the triggers their keys, and warn of held runs whose chain is gone. It blocks."""
    project = store.read_now(lambda connection: with_stored_keys(connection, project))
    warnings = (
        Problem(
            "",
            None,
            "",
            f"chain {chain_id} is not in the plan, but {count} of its runs are held:"
            f" `runner unpause {shlex.quote(chain_id)}` runs them, and --drop ends them",
            is_error=False,
        )
        for chain_id, count in store.read_now(lambda one: stranded(one, project)).items()
    )
    return replace(project, warnings=(*project.warnings, *warnings))
