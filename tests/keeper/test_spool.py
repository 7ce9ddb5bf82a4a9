"""The keeper's files: what is written is read back once, and any file can be read."""

import os
import tempfile

from hypothesis import given
from hypothesis import strategies as st

from runner.keeper import spool
from runner.keeper.frames import VERSION, Kind, pack, parse
from runner.keeper.spool import Ledger, Transcript, read_ledger

SIZES = st.sampled_from([1, 100, 40_000, 65_536, 200_000])
STEPS = st.lists(st.tuples(SIZES, st.booleans()) | st.sampled_from(["read", "spool", "rewind"]))


def read_to_end(transcript):
    data = b""
    while transcript.has_unread:
        data += transcript.read()
    return data


def unmasked_output(data):
    frames, size = parse(data)
    assert size == len(data)
    output, instead = b"", None
    for kind, _, _, content in frames:
        if kind == Kind.STDOUT:
            output += content if instead is None else instead
        instead = content if kind == Kind.UNMASKED else None
    return output


@given(STEPS)
def test_a_transcript_gives_each_byte_once_however_it_is_read_and_spooled(steps):
    with tempfile.TemporaryDirectory() as folder:
        transcript, written, read = Transcript(folder, 1), b"", b""
        for number, step in enumerate(steps):
            if step == "read":
                read += transcript.read()
            elif step == "spool":
                transcript.spool()
            elif step == "rewind":
                transcript.rewind()
                read = b""
            else:
                masked = bytes([number % 100]) * step[0]
                raw = masked + b"\xff\xfe\xfd secret" if step[1] else None
                transcript.add_output(Kind.STDOUT, 0, masked, raw)
                written += raw or masked
        transcript.add_exit(0, {})
        assert unmasked_output(read + read_to_end(transcript)) == written

        transcript.spool()
        restored = Transcript(folder, 1)
        assert restored.restore()
        assert unmasked_output(read_to_end(restored)) == written.replace(
            b"\xff\xfe\xfd secret", b""
        )
        transcript.remove()
        restored.remove()
        assert os.listdir(folder) == []


FRAMES = st.builds(pack, st.sampled_from(Kind), st.integers(0, 2), st.binary(max_size=12))
DAMAGED = st.lists(FRAMES | st.binary(max_size=20)).map(b"".join)


@given(DAMAGED)
def test_any_file_can_be_read(content):
    read_ledger(pack(Kind.HEADER, VERSION, b"boot") + content)
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/1", "wb") as file:
            file.write(content)
        (transcript := Transcript(folder, 1)).restore()
        assert content.startswith(read_to_end(transcript))
        transcript.remove()


def test_a_ledger_stays_small_and_vouches_for_nothing_if_it_is_torn_or_newer(tmp_path):
    spool.create(folder := str(tmp_path / "keeper"), "boot")
    ledger = Ledger(folder)
    ledger.hold(0, b"long.1")
    for job in range(1, 5000):
        ledger.hold(job, b"run%d.1" % job)
        ledger.spawned(job, 1234, 0)
        assert ledger.commit()
        ledger.release(job)
    ledger.flush()
    content = (tmp_path / "keeper/ledger").read_bytes()
    assert len(content) < 70_000
    assert read_ledger(content) == ("boot", {0: [(Kind.HELD, 0, 0, b"long.1")]})
    assert read_ledger(content[:-1])[0] == ""
    assert read_ledger(pack(Kind.HEADER, VERSION + 1, b"boot"))[0] == ""


def test_output_that_cannot_be_spooled_is_bounded_and_its_gap_is_marked(tmp_path):
    (tmp_path / "1").mkdir()  # in the way of the file
    transcript = Transcript(str(tmp_path), 1)
    for _ in range(200):
        transcript.add_output(Kind.STDOUT, 0, bytes(2**16), None)
    kinds = [frame[0] for frame in parse(read_to_end(transcript))[0]]
    assert kinds == [Kind.STDOUT] * 64 + [Kind.GAP]


def test_the_numbers_of_version_1_stay():
    """A running keeper, and its files, outlast the release that made them."""
    numbers = [*range(1, 11), 16, 17, *range(32, 39), 48, 49, 50]
    assert (VERSION, list(Kind)[: len(numbers)]) == (1, numbers)
    assert pack(Kind.STDOUT, 2, b"x", 1.0).hex() == "20000000023ff00000000000000000000178"
