"""`general.servers`: listeners, authentication, limits, and routing to triggers."""
