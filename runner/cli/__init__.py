"""The `runner` command. Each command parses its arguments, calls an operation and prints."""
