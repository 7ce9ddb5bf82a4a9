"""Loading a project where its secrets are not set: in a shell, or in CI."""

import json
import os

from runner.expressions.secrets import Secrets
from runner.expressions.values import ExpressionError, Json

STAND_IN = "a-secret-that-is-not-set"


class AbsentSecrets(Secrets):
    """Secrets that give a stand-in for each one that is not set."""

    def __init__(self, *, only_checks: bool = False) -> None:
        super().__init__()
        self.only_checks = only_checks
        """Whether the project is only looked at, so that it needs no store, feed or TLS key."""
        self.absent: set[str] = set()

    def read(self, name: str) -> str:
        try:
            return super().read(name)
        except ExpressionError:
            self.absent.add(name)
            self.add(STAND_IN)
            return STAND_IN

    def add_variable(self, name: str) -> None:
        if self.only_checks and name not in os.environ:
            self.absent.add(name)
            os.environ[name] = STAND_IN  # `@ENV` reads the environment itself
        super().add_variable(name)


def only_checks(secrets: Secrets) -> bool:
    return isinstance(secrets, AbsentSecrets) and secrets.only_checks


def lacks_secret(written: Json, secrets: Secrets) -> bool:
    """Return whether JSON holds a stand-in, or a call that gives one."""
    if not isinstance(secrets, AbsentSecrets) or not secrets.absent:
        return False
    text = json.dumps(written)
    return STAND_IN in text or ("@" in text and any(name in text for name in secrets.absent))
