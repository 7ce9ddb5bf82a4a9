"""Secrets: where they are read from, and how they are kept out of what people see."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from runner.expressions.values import ExpressionError, Json, Outside, Piece, Text, join

MASK = "***"
MIN_MASKED_BYTES = 4
"""Masking anything shorter would garble ordinary text and give the secret away by doing so."""
MAX_OUTSIDE_SECRETS = 256
MAX_OUTSIDE_LENGTH = 64 * 1024


class Secrets:
    """Every secret of the author's that this process has met, and the latest ones from outside."""

    def __init__(self) -> None:
        self._adding = threading.Lock()
        self._authored: set[str] = set()
        self._from_outside: dict[str, frozenset[bytes]] = {}
        self._authored_spellings: frozenset[bytes] = frozenset()
        self._spellings: frozenset[bytes] = frozenset()

    def add(self, secret: str, *, from_outside: bool = False) -> None:
        """Mask this from now on. Outside data is bounded, or it could fill the memory."""
        with self._adding:
            self._add(secret.strip(), from_outside)

    def _add(self, secret: str, from_outside: bool) -> None:
        if secret in self._authored or len(os.fsencode(secret)) < MIN_MASKED_BYTES:
            return
        if not from_outside:
            self._authored.add(secret)
            self._authored_spellings |= _spellings_of(secret)
        elif len(secret) > MAX_OUTSIDE_LENGTH:
            raise ValueError(f"a secret from outside holds up to {MAX_OUTSIDE_LENGTH >> 10} KB")
        else:
            spellings = self._from_outside.pop(secret, None) or _spellings_of(secret)
            self._from_outside[secret] = spellings
            if len(self._from_outside) > MAX_OUTSIDE_SECRETS:
                del self._from_outside[next(iter(self._from_outside))]
        self._spellings = self._authored_spellings.union(*self._from_outside.values())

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
        return _masked(raw, self._spans(raw)) if self._spellings else raw

    def mask_stream(self, raw: bytes) -> tuple[bytes, bytes]:
        """Mask part of a stream. The second result may begin a secret: send it again with more."""
        if not self._spellings:
            return raw, b""
        cut = min(_unfinished_at(raw, known) for known in self._spellings)
        spans = self._spans(raw)
        while spans and spans[-1][1] > cut:
            cut = min(cut, spans.pop()[0])
        return _masked(raw[:cut], spans), raw[cut:]

    def _spans(self, raw: bytes) -> list[tuple[int, int]]:
        """Where the secrets are, in order. Overlapping ones merge, so no part of either shows."""
        spans: list[tuple[int, int]] = []
        for start, end in sorted(span for known in self._spellings for span in _found(raw, known)):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans

    def mask_all(self, data: Json, spares: Callable[[str], bool] | None = None) -> Json:
        """Mask every string in nested data. Outside data stays marked.

        With `spares`, keys are left alone, and so are the values under the keys that it picks.
        """
        if isinstance(data, str):
            return self._mask_marked(data) if isinstance(data, Text) else self.mask(data)
        if isinstance(data, list | tuple):
            return [self.mask_all(child, spares) for child in data]
        if not isinstance(data, dict):
            return data
        if spares is None:
            return {self.mask_all(key): self.mask_all(child) for key, child in data.items()}
        return {
            k: child if spares(k) else self.mask_all(child, spares) for k, child in data.items()
        }

    def _mask_marked(self, text: Text) -> str:
        masked = join(map(self._mask_piece, text.pieces))
        # A secret that runs across two pieces leaves no way to tell whose text is whose.
        return masked if (whole := self.mask(masked)) == masked else join([Outside(whole)])

    def _mask_piece(self, piece: Piece) -> Piece:
        if isinstance(piece, str):
            return self.mask(piece)
        masked = self.mask(piece.verbatim)
        if masked == piece.verbatim:
            return piece
        return Outside(masked, piece.escaped and self.mask(piece.escaped))


def _spellings_of(secret: str) -> frozenset[bytes]:
    # Error messages quote what they were given, so escaped spellings leak as well.
    raw = os.fsencode(secret)
    return frozenset((raw, quote(raw, safe="").encode(), json.dumps(secret)[1:-1].encode()))


def _found(raw: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    at = raw.find(secret)
    while at >= 0:
        yield at, at + len(secret)
        at = raw.find(secret, at + len(secret))


def _unfinished_at(raw: bytes, secret: bytes) -> int:
    """Where the longest beginning of the secret that ends `raw` starts."""
    at = raw.find(secret[0], max(0, len(raw) - len(secret) + 1))
    while at >= 0 and not secret.startswith(raw[at:]):
        at = raw.find(secret[0], at + 1)
    return at if at >= 0 else len(raw)


def _masked(raw: bytes, spans: list[tuple[int, int]]) -> bytes:
    edges = [0, *(edge for span in spans for edge in span), len(raw)]
    return MASK.encode().join(raw[edges[at] : edges[at + 1]] for at in range(0, len(edges), 2))
