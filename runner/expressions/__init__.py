"""`@NAME(...)` calls: compiled once, evaluated per use, with outside data kept apart."""
