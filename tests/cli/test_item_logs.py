"""`runner logs` for a run with a `for_each`."""

from support import chain


def test_the_items_come_in_order_and_whole_across_pages(sandbox):
    # The first item ends last and is larger than a page. The last line of each has no newline.
    script = (
        "if [ @GV(item) = 0 ]; then seq 400000; until [ -e 519 ]; do sleep 0.05; done; fi; "
        "printf 'item %s' @GV(item); : > @GV(item)"
    )
    sandbox.write(chain("A", {"id": "P", "for_each": list(range(520)), "run": script}))
    sandbox.run("-f", "A", "--end")
    (run,) = sandbox.query("SELECT id FROM runs WHERE parent IS NULL")

    first = [f"P[0] | {number}" for number in range(1, 400_001)]
    ends = [f"P[{item}] | item {item}" for item in range(520)]
    assert sandbox.run("logs", run["id"]).stdout.splitlines() == [*first, *ends]
