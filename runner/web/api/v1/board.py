"""The board of a business date."""

from runner.admin.board import Board, show_board
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import schema_of

BOARD = RouteGroup("Board", "/api/v1")


@BOARD.route(
    "GET /board",
    "How each chain that is due on a business date stands",
    access="read",
    is_scoped=True,
    is_long=True,
    query={"for": s.text("An ISO date, `yesterday`, `today` or `tomorrow`.", default="today")},
    answer=schema_of(Board),
)
async def get_board(call: CoreCall) -> Json:
    return await show_board(call.context, call.query["for"])
