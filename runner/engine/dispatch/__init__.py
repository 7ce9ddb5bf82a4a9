"""Deciding which node claims a queued attempt, and when: on one machine or in a cluster."""
