"""The life of a process: the daemon, a worker or a one-shot run."""
