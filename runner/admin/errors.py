"""Why an operation was not carried out."""

from collections.abc import Sequence

from runner.plan.problems import Problem


class AdminError(Exception):
    pass


class NotFoundError(AdminError):
    pass


class ConflictError(AdminError):
    """It exists, but is not in a state for this."""


class InvalidError(AdminError):
    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = problems
