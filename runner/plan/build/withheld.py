"""Warning of a command that reads a variable which commands do not inherit."""

import re

from runner.plan.model import Project
from runner.plan.problems import Problems
from runner.sdk.executor import overrides

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


def check_withheld(project: Project, problems: Problems) -> None:
    """Call it once the whole plan is read, as any chain may make a variable a secret."""
    withheld = {*project.secrets.variables, "RUNNER_STORE"}
    for chain in project.chains.values():
        if chain.id in project.monitors or "$" not in str(chain.document):
            continue
        for process in chain.processes.values():
            place = project.places[chain.id].below(process.keys)
            key = "run" if "run" in (written := place.value()) else "exec"
            text = str(written.get(key, ""))
            if "$" in text and (names := withheld.intersection(_VARIABLE.findall(text))):
                entry = project.config.entry("executor", process.executor)
                plugin = project.registry.find("executor", entry.type or "")
                for name in sorted(names) if plugin and overrides(plugin, "conclude") else ():
                    # As a key, it is set for the command. Before `=`, the command sets it.
                    if not re.search(rf"'{name}': |\b{name}=", f"{text} {entry.parameters}"):
                        problems.warning(
                            place / key,
                            f"${name} is empty here, as no command inherits a secret or the store's"
                            f' address: write "env": {{"{name}": "@SECRET({name})"}}',
                        )
