"""Calendars at a URL, and the last good copy of each on disk."""

import hashlib
import re
import time
from dataclasses import dataclass
from pathlib import Path

from runner.plan.source.reading import fetch, is_url
from runner.sdk.helpers.atomic import atomic_write

_RETRY_SECONDS = 300


def feed_url(location: str) -> str | None:
    url = re.sub(r"^webcals?://", "https://", location)
    return url if is_url(url) else None


@dataclass(frozen=True)
class Feed:
    """A calendar at a URL, with the file that holds its last good copy."""

    url: str
    refresh: float
    state_folder: Path

    @property
    def copy(self) -> Path:
        # Not named after the URL, whose path is often the secret.
        name = hashlib.sha256(self.url.encode()).hexdigest()[:24]
        return self.state_folder / "calendars" / f"{name}.ics"

    @property
    def _outcome(self) -> Path:
        """Written at each fetch, with its error if any. All processes of a project go by it."""
        return self.copy.with_suffix(".fetched")

    def due_in(self) -> float:
        try:
            outcome = self._outcome.stat()
        except OSError:
            return 0
        wait = min(self.refresh, _RETRY_SECONDS) if outcome.st_size else self.refresh
        age = time.time() - outcome.st_mtime
        return wait - age if 0 <= age < wait and self.copy.exists() else 0

    def update(self) -> str:
        """Fetch it if that is due. Returns why the last fetch failed, or ""."""
        try:
            if not self.due_in():
                self.state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.copy.parent.mkdir(mode=0o700, exist_ok=True)
                _save(self._outcome, self._fetch().encode(errors="replace"))
            return self._outcome.read_text("utf-8")
        except OSError as error:
            return f"cannot keep a copy: {error}"

    def _fetch(self) -> str:
        """Only a sound calendar replaces the copy."""
        from runner.timing.ics import read_events
        from runner.timing.ics_lines import CalendarError

        try:
            raw = fetch(self.url)
            read_events(raw)
        except CalendarError as error:
            return f"line {error.line}: {error}" if error.line else str(error)
        except (OSError, ValueError) as error:
            # Some errors quote the URL.
            return re.sub(r"/\S+", "/...", str(error)) or repr(error)
        if not self.copy.exists() or self.copy.read_bytes() != raw:
            _save(self.copy, raw)
        return ""


def _save(path: Path, content: bytes) -> None:
    with atomic_write(path, mode=0o600, fsync=True) as temporary:
        temporary.write_bytes(content)
