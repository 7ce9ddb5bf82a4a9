"""Finding the installed plugins."""

from importlib.metadata import entry_points

from runner.plan.registry import Provider, Registry
from runner.sdk.hooks import PROJECT

DISTRIBUTION = "runner-orchestrator"


def discover() -> Registry:
    providers, names = [], {}
    for point in entry_points(group=PROJECT):
        if point.dist not in names:  # each look at a name parses the package's metadata again
            names[point.dist] = point.dist.name if point.dist else ""
        name = names[point.dist]
        providers.append(Provider(point.name, name, point.load, on_demand=name == DISTRIBUTION))
    return Registry(providers)
