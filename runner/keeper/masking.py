"""Replacing known secrets in bytes. The keeper uses it too, so it imports nothing."""

MASK = "***"


class Masker:
    """Replaces each of some spellings with `MASK`."""

    def __init__(self, spellings: frozenset[bytes]) -> None:
        self._spellings = spellings

    def mask(self, raw: bytes) -> bytes:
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
        present = [known for known in self._spellings if known in raw]
        for start, end in sorted(span for known in present for span in _found(raw, known)):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans


def _found(raw: bytes, secret: bytes) -> list[tuple[int, int]]:
    spans, at = [], raw.find(secret)
    while at >= 0:
        spans.append((at, at + len(secret)))
        at = raw.find(secret, at + len(secret))
    return spans


def _unfinished_at(raw: bytes, secret: bytes) -> int:
    """Where the longest beginning of the secret that ends `raw` starts."""
    at = raw.find(secret[0], max(0, len(raw) - len(secret) + 1))
    while at >= 0 and not secret.startswith(raw[at:]):
        at = raw.find(secret[0], at + 1)
    return at if at >= 0 else len(raw)


def _masked(raw: bytes, spans: list[tuple[int, int]]) -> bytes:
    edges = [0, *(edge for span in spans for edge in span), len(raw)]
    return MASK.encode().join(raw[edges[at] : edges[at + 1]] for at in range(0, len(edges), 2))
