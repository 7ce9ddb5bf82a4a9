"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_write(
    path: Path, *, mode: int = 0o666, fsync: bool = False, tag: str = ""
) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` unless the block raises.

    A file that exists keeps its mode, and a new one gets `mode` less the umask. With `fsync`, the
    content is on disk before it replaces anything, and the name after. A write that is tried again
    with the same `tag` takes over the temporary file that a crash has left.
    """
    if path.exists() and not path.is_file():  # such as /dev/null
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{tag or os.urandom(8).hex()}.part")
    try:
        temporary.unlink(missing_ok=True)
        temporary.touch(mode, exist_ok=False)
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        yield temporary
        if fsync:
            _sync(temporary)
        temporary.replace(path)
        if fsync:
            with contextlib.suppress(OSError):  # not every folder can be read or synced
                _sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
