"""The bundled expression functions, a family to a file. They register as any plugin does."""

import importlib
import pkgutil

import pluggy

from runner.expressions.function import Function


@pluggy.HookimplMarker("runner")
def runner_functions() -> list[Function]:
    families = (
        importlib.import_module(family.name)
        for family in pkgutil.iter_modules(__path__, f"{__name__}.")
    )
    found = (value for family in families for value in vars(family).values())
    return list(dict.fromkeys(value for value in found if isinstance(value, Function)))
