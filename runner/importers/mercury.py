"""The cron.yaml of Mercury's simple scheduler."""

import json
import re
from itertools import islice

from runner.expressions.values import Json
from runner.importers.imported import (
    OVERLAPPING,
    Imported,
    SourceError,
    id_from,
    present,
    text_of,
)
from runner.importers.literal import literal

_KEYS = ("name", "description", "cron", "service", "parameters")
# YAML aliases can make a few lines stand for a value of any size.
_MAX_NESTED_TOKENS = 10_000


def convert(text: str) -> Imported:
    document = _parse(text)
    if not isinstance(document, dict) or not isinstance(document.get("jobs"), list):
        raise SourceError("expected a list under the key `jobs`")
    imported = Imported()
    imported.note_unknown_keys("the file", document, ["jobs"])
    imported.take_each(document["jobs"], _take)
    if imported.jobs:
        imported.note("all jobs", "the parameter `scheduler` (Mercury's instance id) is not sent")
    return imported


def _parse(text: str) -> Json:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise SourceError(f"{line}bad YAML: {error.problem}") from None
    except RecursionError:
        raise SourceError("bad YAML: it is nested too deep") from None
    except (yaml.YAMLError, ValueError) as error:
        raise SourceError(f"bad YAML: {error}") from None


def _take(imported: Imported, where: str, job: dict[str, Json]) -> None:
    name, cron, service = (text_of(job, key, required=True) for key in ("name", "cron", "service"))
    given = job.get("parameters") or {}
    if not isinstance(given, dict):
        raise ValueError("parameters must be names with values")
    parameters = {str(key): _as_text(value) for key, value in given.items()}
    function = _function_of(service)
    call = present(id="python", function=function, parameters=literal(parameters))
    chain = present(
        id=id_from(name),
        name=name,
        description=text_of(job, "description") or name,
        triggers=[{"id": "schedule", "schedule_interval": literal(cron), "cron_dialect": "quartz"}],
        **OVERLAPPING,
        processes=[{"id": id_from(service), "exec": call}],
    )
    imported.add(where, "chain", chain)
    imported.note(where, f"write the service {service} as the Python function {function}")
    imported.note_unknown_keys(where, job, _KEYS)
    for key, value in parameters.items():
        if "${" in value:
            imported.note(where, f"${{...}} in the parameter {key} stays text: use @ENV(NAME)")


def _function_of(service: str) -> str:
    """Return the Python function for a service: `hello:world` for `hello.world`."""
    names = [re.sub(r"\W|^(?=\d)", "_", part) for part in service.split(".") if part]
    return f"{'.'.join(names[:-1]) or 'services'}:{names[-1] if names else 'run'}"


def _as_text(value: object) -> str:
    """Return a parameter as text, which is how Mercury hands every one over."""
    if not isinstance(value, bool | dict | list):
        return "" if value is None else str(value)
    encoder = json.JSONEncoder(default=str, ensure_ascii=False)
    try:
        tokens = list(islice(encoder.iterencode(value), _MAX_NESTED_TOKENS + 1))
    except TypeError as error:
        raise ValueError(f"a parameter cannot be written as JSON: {error}") from None
    if len(tokens) > _MAX_NESTED_TOKENS:
        raise ValueError("a nested parameter is too large: put it in a file")
    return "".join(tokens)
