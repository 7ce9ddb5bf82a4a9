"""Other schedulers' jobs as chains and monitors. Each source is a pure function of its text."""
