"""Block ciphers by their OpenSSL names."""

import re
from typing import Any

from cryptography.hazmat.decrepit.ciphers import algorithms as old_algorithms
from cryptography.hazmat.decrepit.ciphers import modes as old_modes
from cryptography.hazmat.primitives import ciphers
from cryptography.hazmat.primitives.ciphers import algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

_NAME = re.compile(r"(aes|camellia)-?(128|192|256)(?:-(\w+))?|(?:des3|des-ede3-(\w+))")
_ALGORITHMS: dict[str | None, Any] = {
    "aes": algorithms.AES,
    "camellia": old_algorithms.Camellia,
    None: old_algorithms.TripleDES,
}
_MODES: dict[str, Any] = {
    "cbc": modes.CBC,
    "ctr": modes.CTR,
    "cfb": old_modes.CFB,
    "cfb8": old_modes.CFB8,
    "ofb": old_modes.OFB,
    "ecb": lambda _iv: modes.ECB(),
}


class Cipher:
    """A block cipher with its key, its mode and its padding."""

    def __init__(self, name: str, key: bytes) -> None:
        match = _NAME.fullmatch(name.lower())
        self._mode = (match[3] or match[4] or "cbc") if match else ""
        if match is None or self._mode not in _MODES:
            raise ValueError(
                f"unknown cipher {name!r}: use a name such as aes-256-cbc,"
                f" whose last part is one of {', '.join(_MODES)}"
            )
        key_size = int(match[2] or 192) // 8
        if len(key) != key_size:
            raise ValueError(f"{name} takes a key of {key_size} bytes, not {len(key)}")
        self._algorithm = _ALGORITHMS[match[1]](key)
        self._padding = PKCS7(self._algorithm.block_size) if self._mode in ("cbc", "ecb") else None
        self.iv_size: int = 0 if self._mode == "ecb" else self._algorithm.block_size // 8

    def encrypt(self, iv: bytes, data: bytes) -> bytes:
        padded = _through(self._padding.padder(), data) if self._padding else data
        return _through(self._start(iv).encryptor(), padded)

    def decrypt(self, iv: bytes, data: bytes) -> bytes:
        padded = _through(self._start(iv).decryptor(), data)
        return _through(self._padding.unpadder(), padded) if self._padding else padded

    def _start(self, iv: bytes) -> Any:
        return ciphers.Cipher(self._algorithm, _MODES[self._mode](iv))


def _through(step: Any, data: bytes) -> bytes:
    return bytes(step.update(data) + step.finalize())
