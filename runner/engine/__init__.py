"""Admitting a firing, running an attempt, advancing a run. See docs/architecture.md."""
