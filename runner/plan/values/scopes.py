"""The values that exist before any run does."""

from collections.abc import Callable, Mapping
from datetime import tzinfo

from runner.expressions.scope import Scope
from runner.expressions.template import Compiled, Template, evaluate
from runner.expressions.values import Outside, Value, is_outside
from runner.plan.model import Chain, Project


class GlobalScope(Scope):
    """The scope of shared values, the config's global values and the environment."""

    def __init__(
        self,
        project: Project,
        zone: tzinfo,
        *shared: Mapping[str, Value],
        source: Scope | None = None,
    ) -> None:
        super().__init__(project.secrets, zone)
        self.layers = (*shared, project.global_values)
        self._source = source
        if source:
            self.now, self.scheduled_at = source.now, source.scheduled_at

    def value(self, name: str) -> Value:
        for layer in self.layers:
            if name in layer:
                return layer[name]
        return super().value(name)

    def calendar(self) -> Callable[[float], bool] | None:
        return self._source.calendar() if self._source else None


class ChainScope(GlobalScope):
    """The global scope plus a chain's own values. A chain's triggers are evaluated in it."""

    def __init__(self, project: Project, chain: Chain, zone: tzinfo | None = None) -> None:
        super().__init__(project, zone or chain.zone)
        self._project, self._chain = project, chain

    def value(self, name: str) -> Value:
        chain = self._chain
        if name in chain.custom_values:
            return custom_value(chain.custom_values[name], GlobalScope(self._project, self.zone))
        own = {"CHAIN_ID": chain.id, "CHAIN_NAME": chain.name}
        return own[name] if name in own else super().value(name)


def custom_value(compiled: Compiled, scope: Scope) -> Value:
    """Evaluate a custom value, keeping its JSON type. Any outside part makes all of it outside."""
    value = evaluate(compiled, scope)
    return Outside(value) if not isinstance(compiled, Template) and is_outside(value) else value
