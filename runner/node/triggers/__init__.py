"""Hosting the plan's triggers, and keeping time for the timed ones."""
