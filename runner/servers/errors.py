from collections.abc import Mapping

from runner.sdk.http import Reply


class RefusalError(Exception):
    """Ends a request with `{"error": ...}`."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reply = Reply(status, {"error": message}, headers or {})
