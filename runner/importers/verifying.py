"""Putting imported jobs through the loader, so that what is written is sure to load."""

import json
import tempfile
from pathlib import Path

from runner.expressions.secrets import Secrets
from runner.importers.imported import Imported, Job
from runner.plan.load import Loader, LoadOptions, StoredChain
from runner.plan.problems import PlanError
from runner.plan.registry import Registry

# The loader stops reporting after a few hundred mistakes.
_BATCH = 200


def leave_out_unsound(imported: Imported, registry: Registry) -> None:
    """Move each job that does not load into the notes. Other mistakes raise `PlanError`."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        config.write_text(json.dumps(imported.config()))
        options = LoadOptions(str(config), listens=False)
        jobs, imported.jobs = imported.jobs, []
        for first in range(0, len(jobs), _BATCH):
            imported.jobs += _sound(jobs[first : first + _BATCH], options, registry, imported)


def _sound(
    jobs: list[Job], options: LoadOptions, registry: Registry, imported: Imported
) -> list[Job]:
    stored = [StoredChain(job.kind, job.document) for job in jobs]
    by_source = {one.name: job for one, job in zip(stored, jobs, strict=True)}
    try:
        Loader(options, registry, Secrets()).project(stored)
    except PlanError as error:
        for problem in error.problems:
            if problem.is_error and (job := by_source.pop(problem.file, None)):
                imported.leave_out(job.where, problem.message)
        if len(by_source) == len(jobs):
            raise
        return _sound(list(by_source.values()), options, registry, imported)
    return jobs
