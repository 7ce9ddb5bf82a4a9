"""Which database the parameters name."""

import importlib.util
import re
from typing import TYPE_CHECKING

from runner.sdk import ParameterError, Parameters, authored, encoding, require, show
from runner_executor_sql.databases import database_for

if TYPE_CHECKING:
    from sqlalchemy import URL

_URL_KEYS = ("host", "port", "user", "password", "database")


def check_url(parameters: Parameters, default_url: str = "") -> None:
    """Raise `ValueError` at load if `url` is no database URL, or its driver is not installed."""
    url = parameters.get("url", default_url)
    if backend := re.match(r"(\w+)(\+\w+)?://", url):
        needs = database_for(backend[1]).needs
        if needs and not importlib.util.find_spec(needs[0]):
            require(*needs)
    elif not re.match(r"\w*@\w+\(", url):
        raise ParameterError("url must look like postgresql://... or sqlite:///file.db", "url")


def database_url(parameters: Parameters, default_url: str = "") -> "URL":
    """Return `url`, with its parts replaced by the keys that name one."""
    from sqlalchemy import make_url

    url = make_url(encoding.connection_url(parameters.get("url", default_url), "the database"))
    host, port, user, password, database = (
        show(authored(parameters.get(key), f"the database's {key}")) or None for key in _URL_KEYS
    )
    return url.set(None, user, password, host, int(port) if port else None, database)
