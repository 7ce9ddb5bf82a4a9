"""Why an operation on a chain or a run was not carried out."""


class AdminError(Exception):
    """An operation was refused, and changed nothing. The message is for the user."""


class NotFoundError(AdminError):
    """There is no such chain, run or process."""


class ConflictError(AdminError):
    """It exists, but its state does not allow the operation."""


class InvalidError(AdminError):
    """The arguments make no sense."""
