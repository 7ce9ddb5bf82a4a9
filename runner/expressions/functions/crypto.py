"""Hashes, ciphers and UUIDs."""

import base64
import hashlib
import os
import re
import uuid
from collections.abc import Callable

from runner.expressions.function import function
from runner.expressions.scope import Scope
from runner.expressions.values import Json, Outside, Value, authored, is_outside, show

_ENCODINGS: dict[str, Callable[[bytes], str]] = {
    "hex": bytes.hex,
    "base64": lambda digest: base64.b64encode(digest).decode(),
    "latin1": lambda digest: digest.decode("latin-1"),
}
_UUID = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
    r"|0{8}(-0{4}){3}-0{12}|f{8}(-f{4}){3}-f{12}",
    re.IGNORECASE,
)


def _bytes(value: Value) -> bytes:
    return show(value).encode(errors="surrogateescape")  # a file's name may be any bytes


def _marked(result: str, *sources: Value) -> Value:
    return Outside(result) if any(map(is_outside, sources)) else result


@function("HASH", keeps_marks=True)
def digest(text: Value, algorithm: Value, encoding: Value = "hex") -> Value:
    encode = _ENCODINGS.get(authored(encoding, "an encoding").lower() or "hex")
    if encode is None:
        raise ValueError(f"the encoding must be one of {', '.join(_ENCODINGS)}")
    hashed = hashlib.new(authored(algorithm, "an algorithm").lower(), _bytes(text))
    return _marked(encode(hashed.digest()), text)


@function("ENCRYPT", keeps_marks=True)
def encrypt(scope: Scope, text: Value, algorithm: Value, key: Value) -> Value:
    from runner.expressions.ciphers import Cipher

    scope.secrets.root.add(show(key), from_outside=is_outside(key))
    cipher = Cipher(authored(algorithm, "an algorithm"), _bytes(key))
    iv = os.urandom(cipher.iv_size)
    return _marked(f"{iv.hex()}:{cipher.encrypt(iv, _bytes(text)).hex()}", text, key)


@function("DECRYPT", keeps_marks=True)
def decrypt(scope: Scope, encrypted: Value, algorithm: Value, key: Value) -> Value:
    from runner.expressions.ciphers import Cipher

    scope.secrets.root.add(show(key), from_outside=is_outside(key))
    cipher = Cipher(authored(algorithm, "an algorithm"), _bytes(key))
    try:
        iv, data = map(bytes.fromhex, show(encrypted).split(":", 1))
    except ValueError:
        raise ValueError("the text must be the IV and the cipher text in hex, as iv:text") from None
    try:
        plain = cipher.decrypt(iv, data).decode()
    except ValueError:  # one message for every cause, or it would be a padding oracle
        raise ValueError("the key or the algorithm is wrong, or the text is damaged") from None
    from_outside = is_outside(encrypted) or is_outside(key)
    scope.secrets.root.add(plain, from_outside=from_outside)
    return Outside(plain, is_secret=not from_outside)


@function("UUID", "UUIDV4")
def random_uuid() -> str:
    return str(uuid.uuid4())


@function("UUIDV1")
def time_uuid() -> str:
    # A random node, marked as such by the multicast bit, keeps the machine's address private.
    return str(uuid.uuid1(node=int.from_bytes(os.urandom(6)) | 1 << 40))


def _named_uuid(algorithm: str, version: int, name: Json, namespace: Json) -> str:
    named = _parse_uuid(namespace).bytes + _bytes(name)
    hashed = hashlib.new(algorithm, named, usedforsecurity=False)
    return str(uuid.UUID(bytes=hashed.digest()[:16], version=version))


def _parse_uuid(text: Json) -> uuid.UUID:
    if not _UUID.fullmatch(show(text)):
        raise ValueError(f"{show(text)[:40]!r} is not a UUID")
    return uuid.UUID(text)


@function("UUIDV3")
def md5_uuid(name: Json, namespace: Json) -> str:
    return _named_uuid("md5", 3, name, namespace)


@function("UUIDV5")
def sha1_uuid(name: Json, namespace: Json) -> str:
    return _named_uuid("sha1", 5, name, namespace)


@function("UUIDVALIDATE")
def is_uuid(text: Json) -> bool:
    return _UUID.fullmatch(show(text)) is not None


@function("UUIDVERSION")
def uuid_version(text: Json) -> int:
    return int(_parse_uuid(text).hex[12], 16)
