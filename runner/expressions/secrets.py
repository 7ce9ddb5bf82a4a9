"""Secrets: where they are read from, and how they are kept out of what people see."""

import base64
import contextlib
import html
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, quote_plus

from runner.expressions.data import parse_json
from runner.expressions.values import (
    ExpressionError,
    Json,
    Origin,
    Outside,
    Piece,
    Text,
    Value,
    flatten,
    join,
    to_json,
)
from runner.keeper.masking import MASK as MASK
from runner.keeper.masking import Masker

MIN_MASKED_BYTES = 4
"""Masking anything shorter would garble ordinary text and give the secret away by doing so."""
MAX_OUTSIDE_SECRETS = 256
MAX_OUTSIDE_LENGTH = 64 * 1024
_MIN_PART_BYTES = 8
"""For a part of a secret, such as one line, and for its base64."""
_REQUOTED = re.compile(rb"""['"\\\x00-\x1f\x7f]""")
"""The characters that programs rewrite when they quote text. What lies between them stays."""
_QUOTES_IN_QUOTES = ("''", r"'\''", "'\"'\"'", r"\'")
_BASE64_LINE = 76

_SECRET_ENDINGS = (
    *("password", "passwd", "passphrase", "secret", "token", "authorization", "cookie"),
    *(f"{kind}{gap}key" for kind in ("api", "access", "secret") for gap in ("", "-", "_")),
)


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a key, a value or a variable is named like a password, a token or a key."""
    return name[-16:].lower().endswith(_SECRET_ENDINGS)


def as_secret(value: Value, source: str) -> Value:
    """Mark the author's text as a secret that the expression `source` gives. Other values stay."""
    if type(value) is not str or not value:
        return value
    return join([Outside(value, is_secret=True, origin=Origin(source))])


class Secrets:
    """Every secret of the author's that this process has met, and the latest ones from outside.

    One with a `parent` adds the secrets of a single run, which are forgotten with it.
    """

    def __init__(self, parent: "Secrets | None" = None) -> None:
        self.root: Secrets = parent.root if parent else self
        self.variables: set[str] = parent.variables if parent else set()
        """The environment variables that the config or the plan reads as secrets."""
        self._adding = threading.Lock()
        self._authored: set[str] = set()
        self._from_outside: dict[str, frozenset[bytes]] = {}
        self._authored_spellings: frozenset[bytes] = frozenset()
        self._own_spellings: frozenset[bytes] = frozenset()
        self._merged = (self._own_spellings,) * 3

    @property
    def spellings(self) -> frozenset[bytes]:
        """All that is masked. It is the same object until a secret is added."""
        own, inherited = self._own_spellings, self.root._own_spellings
        if not own or own is inherited:
            return inherited
        merged = self._merged
        if merged[0] is not own or merged[1] is not inherited:
            merged = self._merged = own, inherited, own | inherited
        return merged[2]

    def add(self, secret: str, *, from_outside: bool = False) -> None:
        """Mask this from now on. Outside data is bounded, or it could fill the memory."""
        with self._adding:
            self._add(secret.strip(), from_outside)

    def _add(self, secret: str, from_outside: bool) -> None:
        if secret in self._authored or secret in self.root._authored:
            return
        if len(_encoded(secret)) < MIN_MASKED_BYTES:
            return
        if not from_outside:
            self._authored.add(secret)
            self._authored_spellings |= _spellings_of(secret)
        elif len(secret) > MAX_OUTSIDE_LENGTH:
            raise ValueError(f"a secret from outside may be at most {MAX_OUTSIDE_LENGTH >> 10} KB")
        else:
            spellings = self._from_outside.pop(secret, None) or _spellings_of(secret)
            self._from_outside[secret] = spellings
            if len(self._from_outside) > MAX_OUTSIDE_SECRETS:
                del self._from_outside[next(iter(self._from_outside))]
        self._own_spellings = self._authored_spellings.union(*self._from_outside.values())

    def read(self, name: str) -> str:
        """The variable `name`, or the content of the file that `name_FILE` names."""
        if self.root is not self:
            return self.root.read(name)
        self.variables.update((name, f"{name}_FILE"))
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

    def add_variable(self, name: str) -> None:
        """Take an environment variable for a secret, whether or not it is set."""
        self.variables.add(name)
        self.root.add(os.environ.get(name, ""))

    def mask(self, text: str) -> str:
        """Text fit to show or store: no secret, no NUL and no lone surrogate."""
        raw = self.mask_bytes(text.encode(errors="backslashreplace"))
        return raw.decode(errors="replace").replace("\0", "\ufffd")

    def are_in(self, data: Json) -> bool:
        """Whether any secret's text is somewhere in JSON data."""
        if not (spellings := self.spellings):
            return False
        raw = to_json(data).encode(errors="backslashreplace")
        return any(spelling in raw for spelling in spellings)

    def mask_bytes(self, raw: bytes) -> bytes:
        return Masker(self.spellings).mask(raw)

    def mask_stream(self, raw: bytes) -> tuple[bytes, bytes]:
        """Mask part of a stream. The second result may begin a secret: send it again with more."""
        return Masker(self.spellings).mask_stream(raw)

    def mask_all(self, data: Json, spares: Callable[[str], bool] | None = None) -> Json:
        """Mask every string in nested data. Outside data stays marked.

        With `spares`, keys are left alone, and so are the values under the keys that it picks.
        """
        if isinstance(data, str):
            return self._mask_marked(data) if isinstance(data, Text) else self.mask(data)
        if isinstance(data, Outside):
            return MASK if data.is_secret else self.mask_all(data.value, spares)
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
        if piece.is_secret:
            return Outside(MASK, is_secret=True)
        masked = self.mask(piece.verbatim)
        if masked == piece.verbatim:
            return piece
        return Outside(masked, piece.escaped and self.mask(piece.escaped))


def _encoded(secret: str) -> bytes:
    try:
        return os.fsencode(secret)
    except UnicodeEncodeError:  # half a surrogate pair, which `mask` spells like this
        return secret.encode(errors="backslashreplace")


def _spellings_of(secret: str) -> frozenset[bytes]:
    """The secret as programs are apt to print it: escaped, in parts, or in base64."""
    raw = _encoded(secret)
    escaped = (
        quote(raw, safe=""),
        quote_plus(raw),
        html.escape(secret),
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        *(secret.replace("'", spelt) for spelt in _QUOTES_IN_QUOTES),
    )
    runs = (run.strip() for text in _contents(secret) for run in _REQUOTED.split(_encoded(text)))
    parts = (part for part in (*runs, *_in_base64(raw)) if len(part) >= _MIN_PART_BYTES)
    return frozenset((raw, *map(_encoded, escaped), *parts))


def _contents(secret: str) -> list[str]:
    """The texts in a secret that is a JSON object, whose keys are ordinary words. Else itself."""
    with contextlib.suppress(ValueError):
        if secret.startswith("{"):
            return [leaf for leaf in flatten(parse_json(secret)).values() if isinstance(leaf, str)]
    return [secret]


def _in_base64(raw: bytes) -> Iterator[bytes]:
    """The characters that a secret alone decides, at each of its three places in a longer text."""
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + raw)
        own = encoded[(8 * shift + 5) // 6 : 8 * (shift + len(raw)) // 6]
        yield own
        yield own.translate(bytes.maketrans(b"+/", b"-_"))
        if not shift:
            yield from (own[at : at + _BASE64_LINE] for at in range(0, len(own), _BASE64_LINE))
