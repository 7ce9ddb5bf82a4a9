"""`runner test`: chains on the real engine, with mocks for executors and a simulated clock."""
