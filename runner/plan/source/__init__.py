"""Reading files, and remembering where each value is written."""
