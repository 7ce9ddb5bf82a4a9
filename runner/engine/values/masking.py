"""The secrets of one run, and its values as people may see them."""

import contextlib
from weakref import WeakKeyDictionary

from runner.engine.run_state import RunState
from runner.expressions.data import parse_json
from runner.expressions.secrets import MASK, Secrets, is_secret_name
from runner.expressions.stored import shown
from runner.expressions.values import Json, flatten, show, to_json
from runner.plan.model import Project
from runner.plan.values.parameters import note_run_secrets, note_secrets

_MAX_SHOWN_LENGTH = 10_000

_of_runs: WeakKeyDictionary[RunState, Secrets] = WeakKeyDictionary()


def run_secrets(project: Project, run: RunState) -> Secrets:
    """Return the project's secrets together with those that a run or its parents were given."""
    secrets = _of_runs.get(run)
    if secrets is None or secrets.root is not project.secrets:
        secrets = Secrets(project.secrets)
        owner: RunState | None = run
        while owner:
            if typed_in := owner.inputs.get("operator"):
                note_run_secrets(typed_in, {}, secrets)
            if custom := owner.inputs.get("custom"):
                note_secrets(custom, {}, secrets)
            for name, stored in owner.inputs.get("parameters", {}).items():
                if _is_secret_parameter(owner, name):
                    for leaf in flatten(shown(stored)).values():
                        secrets.add(show(leaf))
            owner = owner.parent
        _of_runs[run] = secrets
    return secrets


def _is_secret_parameter(run: RunState, name: str) -> bool:
    parameter = run.chain.parameters.get(name)
    return is_secret_name(name) or bool(parameter and parameter.is_secret)


def shown_values(project: Project, run: RunState) -> dict[str, Json]:
    """Return what a run was given and what it shared, masked. It needs no environment variable."""
    inputs = run.inputs
    values = {"item": inputs["item"][0]} if "item" in inputs else {}
    if (item := inputs.get("stored_item", inputs.get("for_item"))) is not None:
        values["item"] = shown(item)
    values |= inputs.get("trigger", {}) | inputs.get("operator", {})
    values |= {name: shown(stored) for name, stored in inputs.get("values", {}).items()}
    for name, stored in inputs.get("parameters", {}).items():
        values[name] = MASK if _is_secret_parameter(run, name) else shown(stored)
    if isinstance(body := values.get("REQUEST_BODY"), str):  # it repeats the fields, secret or not
        values["REQUEST_BODY"] = f"({len(body)} characters)"
    values |= {name: shown(stored) for name, stored in run.shared.items()}
    return {name: _shortened(value) for name, value in _masked(project, run, values).items()}


def shown_result(project: Project, run: RunState, process_id: str) -> Json:
    """Return a process's result, masked and cut short, or None if the run keeps none."""
    return shown_stored(project, run, run.results.get(process_id))


def shown_stored(project: Project, run: RunState, stored: Json) -> Json:
    """Return a stored value of a run, masked and cut short."""
    return _shortened(_masked(project, run, shown(stored)))


def _masked(project: Project, run: RunState, data: Json) -> Json:
    return run_secrets(project, run).mask_all(_without_passwords(data))


def _without_passwords(data: Json) -> Json:
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            masked = _without_passwords(parsed := parse_json(data))
            return data if masked == parsed else to_json(masked)
    if isinstance(data, list):
        return list(map(_without_passwords, data))
    if not isinstance(data, dict):
        return data
    return {
        key: MASK if is_secret_name(key) and child not in (None, "") else _without_passwords(child)
        for key, child in data.items()
    }


def _shortened(value: Json) -> Json:
    text = value if isinstance(value, str) else to_json(value)
    return value if len(text) <= _MAX_SHOWN_LENGTH else f"{text[:_MAX_SHOWN_LENGTH]}… [cut]"
