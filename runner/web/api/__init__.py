"""The admin API, and the files of the web UI. Routes are thin over the operations."""

from collections.abc import Callable

from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.web.api.application import Application

__all__ = ["Application", "create_application"]


def create_application(
    context: Context, editor: Editor, reload_problems: Callable[[], list[str]]
) -> Application:
    """Return the application. Await its `start` before serving it, and `close` it afterwards."""
    return Application(context, editor, reload_problems)
