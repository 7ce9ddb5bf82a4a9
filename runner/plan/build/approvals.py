"""Warning of an approval that holds nothing back, or that nobody could give."""

from collections.abc import Set
from typing import Any

from runner.plan.model import Chain, Process, Project
from runner.plan.problems import Problems, unknown
from runner.plan.values.sharing import runs_before


def check_approvals(project: Project, problems: Problems) -> None:
    plugins: dict[str | None, Any] = {}
    for chain in project.chains.values():
        for process in chain.processes.values() if chain.id not in project.monitors else ():
            asker = process.for_each.each if process.for_each else process
            entry = project.config.entry("executor", asker.executor)
            if entry.type not in plugins:
                plugins[entry.type] = asker.executor and project.registry.find(
                    "executor", entry.type or ""
                )
            if not ((plugin := plugins[entry.type]) and plugin.asks_people):
                continue
            place = project.places[chain.id].below(process.keys)
            if other := _goes_ahead(chain, process):
                problems.warning(
                    place,
                    f"no process waits for this approval, so {other.id} runs unasked:"
                    f' give it "depends_process": "{process.id}"',
                )
            known = _people(project)
            for name in plugin.people_named({**entry.parameters, **place.value().get("exec", {})}):
                if known and name.casefold() not in known:
                    problems.warning(place / "exec", unknown("user, token or group", name, known))


def _goes_ahead(chain: Chain, approval: Process) -> Process | None:
    """A process written after an approval that runs beside it, if no process waits for it."""
    others = [p for p in chain.processes.values() if p.is_final == approval.is_final]
    if any(runs_before(chain, approval, one) for one in others if one is not approval):
        return None
    later = (one for one in others if one.index > approval.index)
    return next((one for one in later if not runs_before(chain, one, approval)), None)


def _people(project: Project) -> Set[str]:
    """All the names that can answer by the API. It is empty if they cannot be known."""
    api = project.config.api.settings if project.config.api else {}
    names: set[str] = set()
    for one in () if "oidc" in api else (*api.get("users", ()), *api.get("tokens", ())):
        groups = one.get("groups", ())
        names.update([groups] if isinstance(groups, str) else groups)
        names.update(one[key] for key in ("user", "name") if key in one)
    return {str(name).casefold() for name in names}
