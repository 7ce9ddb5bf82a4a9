"""Several nodes on one PostgreSQL store. Nothing here is imported on SQLite."""
