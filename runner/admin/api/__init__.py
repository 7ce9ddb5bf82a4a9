"""The admin API, and the files of the web UI. Routes are thin over the operations."""

from collections.abc import Callable

from runner.admin.api.application import Application
from runner.admin.editing import Editor
from runner.engine.engine import Engine

__all__ = ["Application", "create_application"]


def create_application(
    engine: Engine, editor: Editor, reload_problems: Callable[[], list[str]]
) -> Application:
    """Await its `start` before serving it, and `close` it so that its event streams end."""
    return Application(engine, editor, reload_problems)
