"""A workflow orchestrator: schedules, files and HTTP requests start durable chains of processes."""

__version__ = "0.1.0"
