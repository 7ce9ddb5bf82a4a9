"""The order in which waiting jobs start."""

from collections import deque

from runner.keeper.job import Job


class Turns:
    """A line for each owner. The lines take turns, so one owner's burst holds up no other."""

    def __init__(self) -> None:
        self.count = 0
        self._lines: dict[str, deque[Job]] = {}

    def add(self, job: Job) -> None:
        self._lines.setdefault(job.owner, deque()).append(job)
        self.count += 1

    def put_back(self, job: Job) -> None:
        """Add a job at the head of its line."""
        self._lines.setdefault(job.owner, deque()).appendleft(job)
        self.count += 1

    def take(self) -> Job:
        owner = next(iter(self._lines))
        line = self._lines.pop(owner)
        job = line.popleft()
        if line:
            self._lines[owner] = line
        self.count -= 1
        return job
