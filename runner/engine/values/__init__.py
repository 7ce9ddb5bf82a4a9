"""What `@GV(name)` means inside a run."""
