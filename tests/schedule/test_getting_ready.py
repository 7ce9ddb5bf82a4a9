"""The daemon gets ready for schedules that are about to be due."""

from support import wait_for
from support.calendars import WallClock, scheduled


def test_each_chain_has_a_shell_waiting_before_its_instant(sandbox):
    clock = WallClock(sandbox)
    clock.set("2031-03-04T11:58:00+00:00")
    hourly = [scheduled(f"c{n}", "0 * * * *", "echo $$ >> out.txt") for n in range(6)]
    sandbox.write(*hourly, scheduled("later", "30 * * * *"), timezone="UTC")
    daemon = sandbox.start()
    assert not sandbox.keepers()

    def waiting():
        clock.set("2031-03-04T11:59:58.1+00:00")
        shells = daemon.keeper.children() if daemon.keeper else []
        return len(shells) == 6 and {str(shell.pid) for shell in shells}

    before = wait_for(waiting)
    sandbox.wait_for_runs(6)
    assert set(sandbox.lines()) == before
