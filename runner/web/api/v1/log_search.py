"""Searching the logs of all runs."""

from runner.admin.log_search import MAX_MATCHES, LogMatches, search_logs
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.web.api.calls import CoreCall
from runner.web.api.inputs import flag
from runner.web.api.shapes import schema_of

LOG_SEARCH = RouteGroup("Runs", "/api/v1")


@LOG_SEARCH.route(
    "GET /logs",
    "The newest lines, from the logs of all runs, that hold a text",
    access="read",
    is_scoped=True,
    is_long=True,
    query={
        "grep": s.text("The text to find. It is not a pattern.", default=""),
        "chain": s.text("Only this chain's runs."),
        "since": s.text("Only what was written since an ISO time, or within a duration: `2h`."),
        "ignore_case": flag("Whether to ignore case.", default=False),
        "limit": s.integer("How many lines.", minimum=1, maximum=MAX_MATCHES, default=100),
    },
    answer=schema_of(LogMatches),
)
async def grep_logs(call: CoreCall) -> Json:
    query = call.query
    return await search_logs(
        call.context,
        query["grep"],
        chain_id=query["chain"] or None,
        since=query["since"] or None,
        ignore_case=query["ignore_case"],
        limit=query["limit"],
    )
