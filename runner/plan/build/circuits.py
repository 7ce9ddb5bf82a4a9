"""Building the config's `circuits`."""

import math

from runner.expressions.values import Json
from runner.plan.model import Circuit, CircuitLimits
from runner.plan.problems import Problems
from runner.plan.source.positions import Place


def read_circuits(config: Json, place: Place, problems: Problems) -> dict[str, Circuit]:
    """Return the circuits by name, each laid over `defaults.circuit`."""
    written, defaults = config.get("circuits", []), config.get("defaults", {}).get("circuit", {})
    defaults = {"max_time": math.inf} | defaults  # a job may rightly take hours
    circuits: dict[str, Circuit] = {}
    for key, own in written.items() if isinstance(written, dict) else enumerate(written):
        here, settings = place / "circuits" / key, defaults | own
        name = key if isinstance(key, str) else own["id"]
        if name in circuits:
            problems.error(here / "id", f"two circuits have the id {name!r}: rename one")
        with problems.at(here):
            circuits[name] = Circuit(
                id=name,
                limits=CircuitLimits.of(settings),
                codes=frozenset((*settings.get("exit_codes", ()), *settings.get("statuses", ()))),
                errors=(*settings.get("errors", ()), *settings.get("exceptions", ())),
                ignores_other_errors=settings.get("forward_unknown_exceptions", True),
                notifications=tuple(
                    {"id": one} if isinstance(one, str) else one
                    for one in settings.get("notifiers", ())
                ),
                notifications_place=(here if "notifiers" in own else place / "defaults" / "circuit")
                / "notifiers",
            )
    return circuits
