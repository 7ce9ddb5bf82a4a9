"""runner's own routes, under /api/v1."""
