"""Evaluating what a process acts on: its executor's parameters, and its list of items."""

from runner.engine.values.scope import RunScope
from runner.expressions.data import parse_json
from runner.expressions.stored import outside_to_stored
from runner.expressions.template import (
    Compiled,
    evaluate,
    evaluate_body,
    evaluate_keeping_types,
    evaluate_strictly,
    evaluate_typed,
    evaluate_whole,
)
from runner.expressions.values import (
    ExpressionError,
    Incomplete,
    Json,
    Outside,
    Value,
    authored,
    bare,
    flatten,
    folders_of,
    is_data,
    is_outside,
    lone,
)
from runner.plan.values.parameters import child_schema, coerce, note_run_secrets
from runner.sdk.schema import BODY, TYPED, WHOLE, Schema

_EVALUATORS = (TYPED, evaluate_keeping_types), (BODY, evaluate_body)


def exec_parameters(scope: RunScope, schema: Schema) -> dict[str, Json]:
    """Return a process's parameters, laid over its config entry's.

    Raises `ValueError` for a call that fails and for a missing value.
    """
    process = scope.process
    assert process
    own = _evaluated(process.parameters, scope, schema) if process.has_calls else process.parameters
    inherited = scope.project.config.entry("executor", process.executor).parameters
    for key, written in inherited.items():
        for leaf in () if key in own else flatten(written).values():
            if isinstance(leaf, Incomplete):
                problem = scope.explain_missing(leaf.missing[0])
                raise ExpressionError(f"{key} of {process.executor} in the config: {problem}")
    return {**inherited, **own}


def _evaluated(compiled: dict[Compiled, Compiled], scope: RunScope, schema: Schema) -> Json:
    parameters = {}
    for key, child in compiled.items():
        if not isinstance(key, str):
            key = authored(evaluate_strictly(key, scope), "a parameter's name")
        wanted = child_schema(schema, key)
        strictly = evaluate_whole if wanted.get(WHOLE) else evaluate_strictly
        evaluator = next((one for mark, one in _EVALUATORS if wanted.get(mark)), evaluate)
        parameters[key] = coerce(strictly(child, scope, evaluator), wanted)
    note_run_secrets(parameters, schema, scope.secrets)
    return parameters


def items_of(compiled: Compiled, scope: RunScope) -> list[Json]:
    """Evaluate a `for_each`, and return its items in stored form. Raises `ValueError`."""
    return stored_items(evaluate_typed(compiled, scope), scope, "it")


def stored_items(value: Value, scope: RunScope, name: str) -> list[Json]:
    """Return the items of a list, or of its JSON, each with its marks and in stored form."""
    items = lone(value)
    if not isinstance(items, list):
        items = bare(items)
        try:
            items = parse_json(items) if isinstance(items, str) else items
        except ValueError as error:
            hint = "" if items.lstrip().startswith("[") else "; @SPLIT(...) makes a list of lines"
            raise ValueError(f"{name} is not JSON: {error}{hint}") from None
        if not isinstance(items, list):
            raise ValueError(f"{name} {'is not set' if items is None else 'is not a JSON array'}")
        if folders := folders_of(value):
            items = [Outside(item, folders=folders) for item in items]
        elif is_outside(value):
            stored = [outside_to_stored(item) for item in items]
            if not scope.secrets.are_in(stored):
                return stored
            items = list(map(Outside, items))
        elif is_data(value):
            items = [Outside(item, is_secret=True) for item in items]
    return [scope.stored(item) for item in items]
