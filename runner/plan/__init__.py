"""config.json and plan.json, checked and merged into frozen dataclasses."""
