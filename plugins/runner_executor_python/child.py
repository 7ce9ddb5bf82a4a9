"""Calls one function in a process of its own: the request comes on standard input, and the answer
goes to file descriptor 3. With `--serve MODULE...` it forks such a process for each call.

This runs as a script, perhaps under another Python, so it imports little and nothing of runner's.
"""

import json
import os
import sys
from collections.abc import Awaitable

_ANSWER = 3
_CALLED = b" "
"""An answer begins with this. Exit code 0 alone does not show that the function was reached."""
_FOLDER = os.path.dirname(__file__)


def _call(function: str, parameters: "dict[str, object]", preload: "list[str]") -> object:
    module, _, path = function.partition(":")
    for name in (*preload, module):
        __import__(name)
    found = sys.modules[module]
    for name in path.split("."):
        found = getattr(found, name)
    os.write(_ANSWER, _CALLED)
    result = found(**parameters)  # type: ignore[operator]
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


def _answer(request: bytes) -> "tuple[int, str]":
    """The exit code, and the result as JSON or the reason for the failure."""
    try:
        result = _call(**json.loads(request))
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


def _look_in_working_folder() -> None:
    sys.path[:] = [os.getcwd(), *(one for one in sys.path if one != _FOLDER)]


def _run() -> int:
    os.set_inheritable(_ANSWER, False)
    request = sys.stdin.buffer.read()
    if not request:  # the keeper has withdrawn it
        os._exit(1)
    code, answer = _answer(request)
    with open(_ANSWER, "wb") as file:
        file.write(answer.encode(errors="backslashreplace"))
    return code


def _rehearse() -> None:
    """Go through an import and a call, and leave no trace of them."""
    if "forking" in sys.modules:  # the user's own
        return
    path, sys.path = sys.path, [_FOLDER]
    _answer(b'{"function": "forking:__dir__", "parameters": {}, "preload": []}')
    sys.path = path
    sys.modules.pop("forking", None)
    with open(os.devnull, "wb") as file:
        file.write(b"")


def _serve(preload: "list[str]") -> int:
    modules = set(sys.modules)
    sys.path.insert(0, _FOLDER)
    from forking.server import Server  # type: ignore[import-not-found]

    del sys.argv[1:]
    server = Server(modules)
    _look_in_working_folder()
    leaving = server.serve(preload, _rehearse)
    code = _run()
    leaving.leave(code)
    return code


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        sys.exit(_serve(sys.argv[2:]))
    _look_in_working_folder()
    sys.exit(_run())
