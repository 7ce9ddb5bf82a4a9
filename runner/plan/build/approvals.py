"""Warning of an approval that holds nothing back, or that nobody could give."""

from collections.abc import Mapping, Set
from typing import Any

from runner.expressions.values import Json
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
                    f"no process waits for this approval, so {other.id} runs without approval:"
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
    api = _api(project)
    named = (one.get("user", one.get("name")) for one in _callers(api))
    names = () if "oidc" in api else (*filter(None, named), *api_groups(project))
    return {str(name).casefold() for name in names}


def api_groups(project: Project) -> list[str]:
    """The groups that a user, a token or a role of single sign-on has."""
    api = _api(project)
    entries = *_callers(api), *api.get("oidc", {}).get("roles", {}).values()
    written = [one.get("groups", ()) for one in entries]
    return [name for one in written for name in ([one] if isinstance(one, str) else one)]


def _api(project: Project) -> Mapping[str, Json]:
    return project.config.api.settings if project.config.api else {}


def _callers(api: Mapping[str, Json]) -> list[Json]:
    return [*api.get("users", ()), *api.get("tokens", ())]
