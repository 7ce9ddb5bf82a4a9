"""Secrets: where they are read from, and how they are kept out of what people see."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from runner.expressions.values import ExpressionError, Json

MASK = "***"
SHORTEST_MASKED = 4
"""Masking anything shorter would garble ordinary text and give the secret away by doing so."""


class Secrets:
    """Every secret that this process has met."""

    def __init__(self) -> None:
        self._spellings: frozenset[bytes] = frozenset()
        self._pattern: re.Pattern[bytes] | None = None

    def add(self, secret: str) -> None:
        # Error messages quote what they were given, so escaped spellings leak as well.
        raw = os.fsencode(secret.strip())
        spellings = {raw, quote(raw, safe="").encode(), json.dumps(secret.strip())[1:-1].encode()}
        if len(raw) >= SHORTEST_MASKED and not spellings <= self._spellings:
            self._spellings |= spellings
            longest_first = sorted(self._spellings, key=len, reverse=True)
            self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))

    def read(self, name: str) -> str:
        """The variable `name`, or the content of the file that `name_FILE` names."""
        secret = os.environ.get(name)
        if secret is None:
            path = os.environ.get(f"{name}_FILE")
            if path is None:
                raise ExpressionError(f"secret {name} is missing: set {name} or {name}_FILE")
            try:
                secret = Path(path).read_text("utf-8-sig").rstrip("\n")
            except (OSError, ValueError) as error:
                raise ExpressionError(f"cannot read {name}_FILE: {error}") from None
        self.add(secret)
        return secret

    def mask(self, text: str) -> str:
        """Text fit to show or store: no secret, no NUL and no lone surrogate."""
        raw = self.mask_bytes(text.encode(errors="backslashreplace"))
        return raw.decode(errors="replace").replace("\0", "\ufffd")

    def mask_bytes(self, raw: bytes) -> bytes:
        return self._pattern.sub(MASK.encode(), raw) if self._pattern else raw

    def mask_stream(self, raw: bytes) -> tuple[bytes, bytes]:
        """Mask part of a stream. The second result may begin a secret: send it again with more."""
        pattern = self._pattern
        if pattern is None:
            return raw, b""
        window = range(max(0, len(raw) - max(map(len, self._spellings)) + 1), len(raw))
        cut = next((at for at in window if self._begins_secret(raw[at:])), len(raw))
        if cut < len(raw):
            cut = next((m.start() for m in pattern.finditer(raw) if m.start() < cut < m.end()), cut)
        return pattern.sub(MASK.encode(), raw[:cut]), raw[cut:]

    def _begins_secret(self, tail: bytes) -> bool:
        return any(len(known) > len(tail) and known.startswith(tail) for known in self._spellings)

    def mask_all(self, data: Json) -> Json:
        """`mask` for every string in nested data."""
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, dict):
            return {self.mask(key): self.mask_all(child) for key, child in data.items()}
        return [self.mask_all(child) for child in data] if isinstance(data, list) else data
