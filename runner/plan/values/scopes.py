"""The values that exist before any run does."""

from collections.abc import Callable, Iterable
from datetime import tzinfo

from runner.expressions.paths import reach
from runner.expressions.scope import Scope
from runner.expressions.secrets import as_secret, is_secret_name
from runner.expressions.template import Compiled, Template, evaluate
from runner.expressions.values import Value, incomplete
from runner.plan.model import Chain, Project
from runner.plan.values.reads import splits


class GlobalScope(Scope):
    """The scope of the config's global values and the environment."""

    def __init__(
        self,
        project: Project,
        zone: tzinfo,
        shared: Callable[[str], Value] | None = None,
        source: Scope | None = None,
    ) -> None:
        """`shared` gives values that come before the global ones. `source` is a run's scope."""
        super().__init__(project.secrets, zone)
        self._project, self._shared = project, shared
        if source:
            self.follow(source)

    def value(self, name: str) -> Value:
        return with_paths(self.exact, name)

    def exact(self, name: str) -> Value:
        """Return the value of a name, taking no dot in it for a path."""
        found = self._shared(name) if self._shared else None
        if found is None and name in self._project.global_values:
            found = self._project.global_values[name]
            found = "" if found is None else found
        return super().value(name) if found is None else self.completed(found)

    def names(self, like: str) -> Iterable[str]:
        return self._project.config.global_values


class ChainScope(GlobalScope):
    """The global scope plus a chain's own values. A chain's triggers are evaluated in it."""

    def __init__(self, project: Project, chain: Chain, zone: tzinfo | None = None) -> None:
        super().__init__(project, zone or chain.zone)
        self._chain = chain

    def exact(self, name: str) -> Value:
        chain = self._chain
        if name in chain.custom_values:
            scope = GlobalScope(self._project, self.zone)
            return self.completed(custom_value(name, chain.custom_values[name], scope))
        own = {"CHAIN_ID": chain.id, "CHAIN_NAME": chain.name}
        return own[name] if name in own else super().exact(name)


def with_paths(look_up: Callable[[str], Value], name: str) -> Value:
    """Look a name up whole, and then as a shorter name with a path into its value."""
    if (found := look_up(name)) is not None:
        return found
    for start, path in splits(name):
        if (found := look_up(start)) is not None:
            return reach(found, path)
    return None


def custom_value(name: str, compiled: Compiled, scope: Scope) -> Value:
    """Evaluate a value of the plan's, keeping its JSON type and the names that it misses."""
    before = len(scope.missing)
    value = _with_passwords(name, compiled, evaluate(compiled, scope))
    missing, scope.missing[before:] = scope.missing[before:], []
    return incomplete("" if value is None else value, missing)


def _with_passwords(name: str, compiled: Compiled, value: Value) -> Value:
    if isinstance(value, dict) and len(value) == len(compiled):
        parts = zip(value.items(), compiled.values(), strict=True)
        return {key: _with_passwords(key, written, child) for (key, child), written in parts}
    if not is_secret_name(name):
        return value
    return as_secret(value, compiled.source if isinstance(compiled, Template) else compiled)
