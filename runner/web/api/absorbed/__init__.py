"""The routes of the tools that runner replaces, so that their clients keep working."""
