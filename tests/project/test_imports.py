"""The import rules that import-linter's contracts in pyproject.toml cannot state."""

from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

PLUGINS = sorted(path.name for path in (Path(__file__).parents[2] / "plugins").glob("runner_*"))


@pytest.fixture(scope="module")
def imports():
    """What each module imports, inside functions and under `TYPE_CHECKING` too."""
    graph = grimp.build_graph("runner", *PLUGINS, cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_there_is_no_import_cycle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_a_plugin_imports_only_the_sdk_and_itself(imports):
    strays = [
        (module, imported)
        for module in imports
        if (plugin := module.partition(".")[0]) in PLUGINS
        for imported in imports[module]
        if not f"{imported}.".startswith(("runner.sdk.", f"{plugin}."))
    ]
    assert strays == []


def test_the_core_imports_no_plugin(imports):
    of_core = (imports[module] for module in imports if module.partition(".")[0] == "runner")
    assert {name for names in of_core for name in names if name.startswith("runner_")} == set()
