"""Giving a run the values of its chain's `parameters`."""

import copy
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from runner.engine.run_state import Inputs, RunState
from runner.engine.values.latest import Latest
from runner.engine.values.scope import RunScope
from runner.expressions.paths import reach
from runner.expressions.secrets import MASK, MAX_OUTSIDE_LENGTH, is_secret_name
from runner.expressions.template import Compiled, calls_in, evaluate_typed
from runner.expressions.values import (
    Json,
    Outside,
    Value,
    has_secret,
    is_data,
    show,
    typed,
    without_final_newlines,
)
from runner.plan.chain_parameters import InvalidParametersError, Parameter
from runner.plan.model import Project
from runner.plan.problems import nearest


class _Expression(NamedTuple):
    """A value that the plan gives, and that is still to be evaluated."""

    compiled: Compiled


def bind(
    project: Project,
    run: RunState,
    given: Mapping[str, Value] | None = None,
    shared: Latest | None = None,
) -> None:
    """Convert and check a run's parameters, and put them in its inputs, defaults included.

    They are `given` by a call, or else found among what the run and its parents were started
    with. On an `InvalidParametersError`, the inputs hold those that were sound.
    """
    parameters, problems = run.chain.parameters, dict[str, str]()
    bound = run.inputs["parameters"] = {}
    # A copy, since a scope notes a run's secrets once, and these are not known yet.
    scope = RunScope(project, copy.copy(run), shared or {}, before_start=True)
    found = {name: _source(scope, name, one, given) for name, one in parameters.items()}
    for name, value in sorted(found.items(), key=lambda pair: _has_calls(pair[1])):
        if "items" in run.inputs and (value is None or _has_calls(value)):
            continue  # it is for each item to settle
        if problems and _has_calls(value):
            break  # expressions come last, as they may read the other parameters
        try:
            if value is None:
                raise ValueError(_missing(run, name))
            if isinstance(value, _Expression):
                # As data, so that a plan works alike with its default and with what is sent.
                value = evaluate_typed(value.compiled, scope)
                value = value if is_data(value) else Outside(value)
            _check_maskable(name, parameters[name], value)
            bound[name] = scope.stored(_checked(parameters[name], value))
        except ValueError as error:
            problems[name] = scope.secrets.mask(str(error))
    if problems:
        raise InvalidParametersError(problems)
    _check_items(project, run, shared)
    # Only the parameter is known to be secret, and not its copy under another spelling.
    if secret := {name.casefold() for name in bound if parameters[name].is_secret}:
        for sent in (run.inputs.get("trigger", {}), run.inputs.get("fallbacks", {})):
            for name in [name for name in sent if name.casefold() in secret]:
                del sent[name]


def _check_items(project: Project, run: RunState, shared: Latest | None) -> None:
    """Check the child runs that an iterable chain is to have, before there is any."""
    for number, item in enumerate(run.inputs.get("items", ()), 1):
        inputs = Inputs(stored_item=item) if "stored_items" in run.inputs else Inputs(item=[item])
        child = RunState(run.row, run.chain, inputs)
        child.parent = run
        try:
            bind(project, child, shared=shared)
        except InvalidParametersError as error:
            messages = {one.path: f"in item {number}, {one.message}" for one in error.problems}
            raise InvalidParametersError(messages) from None


def handed_on(project: Project, cause: RunState, follower: RunState) -> dict[str, Value]:
    """Return what a dependent chain's parameters get from the run that it follows."""
    scope, theirs = RunScope(project, cause, {}), cause.chain.parameters
    stored = {
        name: value
        for name, value in cause.inputs.get("parameters", {}).items()
        if name in (own := follower.chain.parameters) and own[name].may_take(theirs[name])
    }
    stored |= {
        name: cause.shared[name] for name in follower.chain.parameters if name in cause.shared
    }
    return {name: _restored(scope, value) for name, value in stored.items()}


def _source(
    scope: RunScope, name: str, parameter: Parameter, given: Mapping[str, Value] | None
) -> Value:
    """Return the first value that there is for a parameter."""
    for value in _offered(scope, name) if given is None else [given.get(name)]:
        if isinstance(value, _Expression) or not parameter.is_blank(typed(value)):
            return value
    if not parameter.is_required:
        return _Expression(parameter.default)
    fallback = _sent(scope.run.inputs.get("fallbacks", {}), name)
    return None if parameter.is_blank(typed(fallback)) else fallback


def _offered(scope: RunScope, name: str) -> Iterator[Value]:
    inputs = scope.run.inputs
    yield _restored(scope, inputs.get("fields", {}).get(name))
    item = (
        Outside(inputs["item"][0])
        if "item" in inputs
        else _restored(scope, inputs.get("stored_item"))
    )
    if isinstance(typed(item), dict):
        yield without_final_newlines(reach(item, name))
    run: RunState | None = scope.run
    while run:
        inputs = run.inputs
        yield _restored(scope, run.shared.get(name))
        yield _restored(scope, inputs.get("parameters", {}).get(name))
        yield Outside(inputs.get("operator", {}).get(name))
        yield _sent(inputs.get("trigger", {}), name)
        if inputs.get("custom", {}).get(name) is not None:
            yield _Expression(scope.project.registry.language.compile(inputs["custom"][name]))
        if run.chain.custom_values.get(name) is not None:
            yield _Expression(run.chain.custom_values[name])
        run = run.parent


def _sent(values: Mapping[str, Json], name: str) -> Outside:
    """A trigger's values are found in any case, as `@GV` finds them."""
    if name in values:
        return Outside(values[name])
    wanted = name.casefold()
    return Outside(next((value for key, value in values.items() if key.casefold() == wanted), None))


def _restored(scope: RunScope, stored: Json) -> Value:
    """A value that was made while something was missing counts as missing."""
    before = len(scope.missing)
    value = scope.completed(scope.restored(stored))
    return without_final_newlines(value) if len(scope.missing) == before else None


def _has_calls(value: Value) -> bool:
    return isinstance(value, _Expression) and any(calls_in(value.compiled))


def _check_maskable(name: str, parameter: Parameter, value: Value) -> None:
    """The longer a secret is, the more it costs to mask each line of its run's output."""
    is_secret = parameter.is_secret or is_secret_name(name)
    if is_secret and len(show(typed(value))) > MAX_OUTSIDE_LENGTH:
        raise ValueError(f"a secret may be at most {MAX_OUTSIDE_LENGTH >> 10} KB")


def _checked(parameter: Parameter, value: Value) -> Value:
    """Return a value converted, and marked as whose it is. Raises `ValueError`."""
    if (plain := typed(value)) is None:  # a default of null, which fits any type
        return Outside(None)
    if has_secret(value):
        if MASK not in show(plain):  # which is what a command reads for the daemon's secret
            parameter.accept(plain, hides_value=True)
        return value
    accepted = parameter.accept(plain)
    if not is_data(value) or (parameter.is_listed(accepted) and not parameter.is_secret):
        return accepted
    is_unchanged_text = isinstance(value, str) and accepted == plain and isinstance(plain, str)
    return value if is_unchanged_text else Outside(accepted)


def _missing(run: RunState, name: str) -> str:
    sent = run.inputs.get("trigger", {}).keys() - run.chain.parameters.keys()
    near = nearest(name, (one for one in sent if len(one) < 2 * len(name)), cutoff=0.8)
    return "it is missing" + (f": is {near!r} meant for it?" if near else "")
