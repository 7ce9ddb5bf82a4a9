"""The installed plugins and functions."""

from dataclasses import dataclass

from runner.plan.registry import KINDS, Registry


@dataclass
class PluginInfo:
    """A plugin or a function. One that failed to load has the kind `error`."""

    kind: str
    type: str
    aliases: list[str]
    package: str
    error: str | None = None


def list_plugins(registry: Registry) -> list[PluginInfo]:
    """Import the plugins and functions, and return them with those that failed to load."""
    origins = registry.load_all().origins
    listed = [
        PluginInfo(kind, one.type, list(one.aliases), origins[one].distribution)
        for kind in KINDS
        for one in registry.all(kind)
    ]
    listed += [
        PluginInfo("function", one.names[0], list(one.names[1:]), origins[one].distribution)
        for one in dict.fromkeys(registry.functions.values())
    ]
    listed += [
        PluginInfo("observer", one.__name__, [], origins[one].distribution)
        for one in registry.observers()
    ]
    listed += [
        PluginInfo("routes", one.name, [], origins[one].distribution) for one in registry.routes()
    ]
    return listed + [
        PluginInfo("error", provider.name, [], provider.distribution, error)
        for provider, error in registry.failures.items()
    ]
