"""The bundled expression functions, one topic to a file. They register as any plugin does."""

import importlib
import pkgutil

import pluggy

from runner.expressions.function import Function


@pluggy.HookimplMarker("runner")
def runner_functions() -> list[Function]:
    modules = (
        importlib.import_module(module.name)
        for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    )
    found = (value for module in modules for value in vars(module).values())
    return list(dict.fromkeys(value for value in found if isinstance(value, Function)))
