"""The error that refuses a request."""

from collections.abc import Mapping

from runner.sdk.http import Reply


class RefusalError(Exception):
    """A refusal, which ends a request with a status and `{"error": ...}`."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reply = Reply(status, {"error": message}, headers or {})
