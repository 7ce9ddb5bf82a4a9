"""The values that an attempt or an event adds to those of its run."""

from dataclasses import dataclass, field

from runner.engine.run_state import RunState
from runner.expressions.values import ExpressionError, Json, Outside, Value
from runner.plan.values.names import DATA_OUTPUT, EXEC_PREFIX, OUTPUTS
from runner.store.queries.attempts import AttemptRow
from runner.timing.instants import iso_millis


@dataclass(slots=True)
class EventValues:
    """Values such as `ERROR` and `PROCESS_EXEC_MSG_OUTPUT`, which only one moment of a run has."""

    own: dict[str, Json] = field(default_factory=dict)
    """Made by runner: times and counts."""
    outside: dict[str, Json] = field(default_factory=dict)
    extras: Json = None
    """Read as `PROCESS_EXEC_<PATH>`."""
    too_large: dict[str, str] = field(default_factory=dict)
    """Values that cannot be used, each with the reason."""
    stored: dict[str, Json] = field(default_factory=dict)
    """In stored form: the `item` of a `for_each`, and its `item_index`."""
    has_json_data: bool = False
    """Whether the text of the data output is the JSON of a list, an object or the like."""

    def get(self, name: str) -> Value:
        if name in self.outside:
            is_json = self.has_json_data and name == DATA_OUTPUT
            is_output = name in OUTPUTS and not is_json
            return Outside(self.outside[name], is_output=is_output, is_json=is_json)
        if name in self.own:
            return self.own[name]
        if name in self.too_large:
            raise ExpressionError(f"{name} cannot be used: {self.too_large[name]}")
        if self.extras is not None and name.startswith(EXEC_PREFIX):
            found = _at_path(self.extras, name.removeprefix(EXEC_PREFIX))
            return None if found is None else Outside(found)
        return None


def starting_values(attempt: AttemptRow) -> EventValues:
    """What is known of an attempt as it starts."""
    own: dict[str, Value] = {"PROCESS_STARTED_AT": iso_millis(attempt.started_at or 0)}
    if attempt.retry:
        own["PROCESS_RETRIES_COUNT"] = attempt.retry
    return EventValues(own)


def failure_values(run: RunState) -> EventValues:
    """Which process fails a run, and why. Both are empty if none does."""
    process_id, error = run.failure or ("", "")
    return EventValues({"FAILED_PROCESS_ID": process_id}, {"ERROR": error})


def _at_path(node: Json, path: str) -> Json:
    """Follow `PET_KIND` or `TAGS_1` into nested data. A key may itself hold `_`."""
    if isinstance(node, list):
        index, _, rest = path.partition("_")
        if index.isdecimal() and len(index) < 10 and int(index) < len(node):
            return _at_path(node[int(index)], rest) if rest else node[int(index)]
    elif isinstance(node, dict):
        for key, child in node.items():
            name = str(key).upper()
            if path == name:
                return child
            if path.startswith(f"{name}_"):
                found = _at_path(child, path[len(name) + 1 :])
                if found is not None:
                    return found
    return None
