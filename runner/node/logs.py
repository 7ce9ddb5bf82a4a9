"""The loggers that plugins are given."""

import logging
from typing import Any


class LogWithFields(logging.LoggerAdapter[logging.Logger]):
    """A logger that adds fields, such as the chain, to each record and keeps the caller's own."""

    def process(self, msg: Any, kwargs: Any) -> tuple[Any, Any]:
        return msg, {**kwargs, "extra": {**(self.extra or {}), **kwargs.get("extra", {})}}
