"""The admin API and the web UI."""
