"""Short ways to write a chain."""


class Shorthand:
    """A plugin that turns a short entry into a whole chain."""
