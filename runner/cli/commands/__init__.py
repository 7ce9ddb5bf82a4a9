"""One module for each command, named as the command is typed. Each parses, calls and prints."""
