"""What an expression can see while it is evaluated."""

import os
import time
from collections.abc import Callable
from datetime import tzinfo

from runner.expressions.secrets import Secrets
from runner.expressions.values import Value


class Scope:
    """The environment and the clock. Subclasses add the values of a plan or a run."""

    def __init__(self, secrets: Secrets, zone: tzinfo) -> None:
        self.secrets = secrets
        self.zone = zone
        self.now = time.time()
        self.scheduled_at = self.now

    def value(self, name: str) -> Value:
        """The value of that name, or None."""
        return os.environ.get(name[4:]) if name.startswith("ENV_") else None

    def calendar(self) -> Callable[[float], bool] | None:
        """Tells whether the chain's calendars allow an instant. None if it has no calendars."""
        return None
