"""Calls one function in a fresh interpreter: the request comes on standard input, and the answer
goes to file descriptor 3.

This runs as a script, perhaps under another Python, so it imports little and nothing of runner's.
"""

import json
import os
import sys
from collections.abc import Awaitable

_ANSWER = 3


def _call(target: str, parameters: "dict[str, object]") -> object:
    module, _, path = target.partition(":")
    __import__(module)
    function = sys.modules[module]
    for name in path.split("."):
        function = getattr(function, name)
    result = function(**parameters)  # type: ignore[operator]
    if isinstance(result, Awaitable):
        import asyncio

        async def wait() -> object:
            return await result

        return asyncio.run(wait())
    return result


def _as_json(value: object) -> object:
    import dataclasses
    import datetime
    import decimal
    import uuid

    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (decimal.Decimal, uuid.UUID, os.PathLike)):
        return str(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _answer(target: str, parameters: "dict[str, object]") -> "tuple[int, str]":
    """The exit code, and the result as JSON or the reason for the failure."""
    try:
        result = _call(target, parameters)
    except Exception as error:
        import traceback

        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1, f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    try:
        return 0, json.dumps(result, default=_as_json, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        return 1, f"the return value is not JSON: {error}"


def main() -> int:
    os.set_inheritable(_ANSWER, False)
    request = json.loads(sys.stdin.buffer.read())
    sys.path[:] = [os.getcwd(), *(one for one in sys.path if one != os.path.dirname(__file__))]
    code, answer = _answer(request["function"], request["parameters"])
    with open(_ANSWER, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(answer)
    return code


if __name__ == "__main__":
    sys.exit(main())
