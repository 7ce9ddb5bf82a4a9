"""Finding the installed plugins."""

from importlib.metadata import entry_points

from runner.plan.registry import Provider, Registry
from runner.sdk.hooks import PROJECT

DISTRIBUTION = "runner-orchestrator"


def discover() -> Registry:
    """Return a registry of every entry point in the `runner` group."""
    providers, names = [], {}
    for point in entry_points(group=PROJECT):
        if point.dist not in names:  # reading a name parses the package's metadata each time
            names[point.dist] = point.dist.name if point.dist else ""
        name = names[point.dist]
        providers.append(Provider(point.name, name, point.value, point.load, name == DISTRIBUTION))
    return Registry(providers)
