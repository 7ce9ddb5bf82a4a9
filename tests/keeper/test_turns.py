"""One chain's burst of commands does not hold up another chain's."""

import contextlib
import signal

from runner.keeper.frames import Kind, parse
from runner.keeper.spool import LEDGER
from runner.sdk.command import Command
from support.keepers import BareKeeper


def test_chains_take_turns_and_each_keeps_its_order(tmp_path):
    with contextlib.closing(BareKeeper(tmp_path / "spool", tmp_path, {})) as keeper:
        keeper.process.send_signal(signal.SIGSTOP)
        numbers = [keeper.start(Command(["/bin/true"]), chain) for chain in "AAAABCB"]
        keeper.process.send_signal(signal.SIGCONT)
        for number in numbers:
            keeper.outcome(number)
    frames = parse((tmp_path / "spool" / LEDGER).read_bytes())[0]
    assert [job for kind, job, *_ in frames if kind == Kind.SPAWNED] == [1, 5, 6, 2, 7, 3, 4]
