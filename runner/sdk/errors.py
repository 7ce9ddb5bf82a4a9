"""Why an operation was not carried out. The admin API turns each into a status."""


class AdminError(Exception):
    """An operation was refused, and changed nothing. The message is for the user."""


class NotFoundError(AdminError):
    """There is no such chain, run, process or attempt."""


class ConflictError(AdminError):
    """The chain, run or attempt exists, but its state does not allow the operation."""


class InvalidError(AdminError):
    """The arguments make no sense."""


class ForbiddenError(AdminError):
    """The caller lacks a right, or failed a check of the route's own, such as a signature."""


class UnavailableError(AdminError):
    """Something that the operation needs is down. It may work later."""
