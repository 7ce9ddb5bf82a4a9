import json

import pytest

from support import chain, process

SETTLE = "150ms"


class Drop:
    """A project whose chains watch files and spawn nothing."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.path = sandbox.path
        self._sentinels = 0

    def plan(self, *more, **watches):
        """A chain for each keyword, and one that watches for sentinels."""
        watches["SENTINEL"] = {"file_name": "sentinels/*", "settle": "400ms"}
        self.sandbox.write(*(self.chain(name, keys) for name, keys in watches.items()), *more)
        (self.path / "sentinels").mkdir(exist_ok=True)

    @staticmethod
    def chain(name, trigger, **keys):
        triggers = [{"id": "file-watcher", "settle": SETTLE, **trigger}]
        return chain(name, process("P", "iterable", {"objects": []}), triggers=triggers, **keys)

    def write(self, name, content="x", mode="w"):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(content)
        return path

    def values(self, chain_id):
        runs = [run for run in self.sandbox.runs(chain_id) if run["status"] != "skipped"]
        return [json.loads(run["inputs"])["trigger"] for run in runs]

    def fired(self, chain_id):
        return [values["file_name"] for values in self.values(chain_id)]

    def wait(self, chain_id, count):
        self.sandbox.wait(lambda: len(self.fired(chain_id)) >= count)
        return self.fired(chain_id)

    def let_settle(self):
        """Return once a later file, with a longer settle time, has fired."""
        self._sentinels += 1
        name = f"sentinels/{self._sentinels}"
        self.write(name)
        self.sandbox.wait(lambda: name in self.fired("SENTINEL"))

    def expect(self, **wanted):
        """Exactly these files have fired, in any order, and no more follow."""
        for chain_id, names in wanted.items():
            self.wait(chain_id, len(names))
        self.let_settle()
        assert {chain_id: sorted(self.fired(chain_id)) for chain_id in wanted} == {
            chain_id: sorted(names) for chain_id, names in wanted.items()
        }


@pytest.fixture
def drop(sandbox):
    return Drop(sandbox)
