"""What differs between SQLite and PostgreSQL: delivering attempts, and seeing other nodes."""
