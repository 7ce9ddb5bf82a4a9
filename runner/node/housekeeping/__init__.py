"""What a daemon does unasked: retention, overdue alerts and calendar feeds."""
