"""A mutating fuzzer, which runs a parser under caps on time and memory."""

import random
import re
import resource
import signal
import time
import traceback
from collections.abc import Callable
from typing import NamedTuple

SECONDS_AN_INPUT = 2.0
MEMORY = 2**30
MAX_LENGTH = 2**16
_ODD = [
    *(b"\0", b"\xff", b"\r", b"\n", b"\t", b" ", b"\\", b"-", b"0", b"-1", b"1e999", b"9" * 30),
    *(text.encode() for text in ("é", "\ufeff", "٣", "²", "\u2028", "İ", "\U0001f600")),
    b"9" * 5000,
]


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    refusals: tuple[type[Exception], ...]
    """What it may raise for bad input. Anything else is a crash."""
    samples: list[bytes]


class Hang(BaseException):
    """An input took too long. No parser may catch this."""


def outcome_of(target, data):
    """What a parser says of an input, without the parts that it quotes."""
    try:
        target.parse(data)
    except target.refusals as error:
        return re.sub(r"'.*|\".*|\d+", "", str(error))[:40]
    return ""


def mutated(chance, data, words):
    for _ in range(chance.choice([1, 1, 2, 3, 8])):
        start = chance.randint(0, len(data))
        end = min(len(data), start + chance.choice([0, 0, 1, 2, 5, 20, 200]))
        part, word = data[start:end], chance.choice(words)
        new = chance.choices(
            [b"", word, word + part, chance.choice(_ODD), chance.randbytes(1), None],
            [3, 6, 6, 3, 1, 1],
        )[0]
        if new is None:  # repetition finds deep recursion, and work that grows too fast
            new = (part or word) * chance.choice([2, 40, 1000, 20_000])
        data = (data[:start] + new + data[end:])[:MAX_LENGTH]
    return data


def fuzz(target, seed, found=(), *, count=float("inf"), seconds=float("inf")):
    """Return the number of inputs tried, and the shortest input for each fault.

    The inputs that were `found` by earlier runs go first, unchanged.
    It limits the process's memory for good, so give it a process of its own.
    """

    def stop(*_):
        raise Hang

    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (used + MEMORY, used + MEMORY))
    signal.signal(signal.SIGPROF, stop)
    chance, corpus, seen = random.Random(seed), list(target.samples), set()
    words = sorted({w for one in corpus for w in re.findall(rb"@?\w+\(?|[^\w\s]{1,3}|\W", one)})
    faults, tried, deadline = {}, 0, time.process_time() + seconds
    while tried < count and time.process_time() < deadline:
        data = mutated(chance, chance.choice(chance.choice([corpus, target.samples])), words)
        data = found[tried] if tried < len(found) else data
        tried += 1
        signal.setitimer(signal.ITIMER_PROF, SECONDS_AN_INPUT)
        try:
            outcome = outcome_of(target, data)
        except (Exception, Hang) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, Hang)]
            fault = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            faults[fault] = min(faults.get(fault, data), data, key=len)
        else:
            if outcome not in seen and len(data) < 4096:  # a new message shows a new path
                seen.add(outcome)
                corpus.append(data)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return tried, faults
