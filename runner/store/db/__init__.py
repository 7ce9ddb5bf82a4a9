"""Connections, transactions and the writer thread, for SQLite and PostgreSQL."""
