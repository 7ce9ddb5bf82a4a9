"""The limit on failed logins."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from runner.servers.errors import RefusalError

WINDOW_SECONDS = 60
MAX_FOR_A_USER_FROM_AN_ADDRESS = 5
MAX_FROM_AN_ADDRESS = 30
MAX_FOR_A_USER = 30


@dataclass(slots=True)
class _Window:
    ends_at: float
    failures: int = 0


class Throttle:
    """Counts failed logins by user and by address, and refuses logins beyond the limits."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._windows: OrderedDict[tuple[str | None, int | None], _Window] = OrderedDict()

    def attempt(self, address: str, user: str) -> Callable[[], None]:
        """Count a login as failed, and return a function that takes that back.

        It counts from the start, so that parallel guesses gain nothing.
        """
        now = self._clock()
        while self._windows and next(iter(self._windows.values())).ends_at <= now:
            self._windows.popitem(last=False)
        limits = {
            (address, hash(user)): MAX_FOR_A_USER_FROM_AN_ADDRESS,
            (address, None): MAX_FROM_AN_ADDRESS,
            (None, hash(user)): MAX_FOR_A_USER,
        }
        for key, most in limits.items():
            if (window := self._windows.get(key)) and window.failures >= most:
                wait = str(math.ceil(window.ends_at - now))
                message = f"too many failed logins: try again in {wait} s"
                raise RefusalError(429, message, {"retry-after": wait})
        windows = [self._windows.setdefault(key, _Window(now + WINDOW_SECONDS)) for key in limits]

        def count(change: int) -> None:
            for window in windows:
                window.failures += change

        count(1)
        return lambda: count(-1)
