"""Finding the installed plugins."""

from functools import cache
from importlib.metadata import entry_points

from runner.plan.registry import Provider, Registry
from runner.sdk.hooks import PROJECT

DISTRIBUTION = "runner-orchestrator"


def discover() -> Registry:
    """Return a registry of every entry point in the `runner` group."""
    return Registry(installed_providers())


@cache
def installed_providers() -> list[Provider]:
    """Return the entry points. They are looked for once, as that reads from every package."""
    providers, names = [], {}
    for point in entry_points(group=PROJECT):
        if point.dist not in names:  # reading a name parses the package's metadata each time
            names[point.dist] = point.dist.name if point.dist else ""
        name = names[point.dist]
        providers.append(Provider(point.name, name, point.value, point.load, name == DISTRIBUTION))
    return providers
