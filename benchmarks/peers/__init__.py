"""The programs that runner is compared with. Each takes a `Job` as JSON and does it."""
