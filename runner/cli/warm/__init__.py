"""Warm starts: a command runs in a fork of a process that has already imported runner.

The fork gets the command's arguments, environment, folder and open files, and reads the project and
the store for itself. So it does what the command's own process would, less the imports.
"""
