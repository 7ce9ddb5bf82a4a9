"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_write(path: Path, *, mode: int = 0o666, fsync: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` unless the block raises.

    A file that exists keeps its mode, and a new one gets `mode` less the umask. With `fsync`, the
    content is on disk before it replaces anything.
    """
    if path.exists() and not path.is_file():  # such as /dev/null
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        temporary.touch(mode)
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        yield temporary
        if fsync:
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
