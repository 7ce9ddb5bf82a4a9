"""Routes that a plugin adds to the admin API."""


class RouteGroup:
    """Routes that share a prefix and a way of speaking."""
