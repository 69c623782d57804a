"""The little of protobuf's framing that it takes to join messages without parsing them."""

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

FIRST_FIELD, SECOND_FIELD = b"\x0a", b"\x12"  # the tags of length-delimited fields 1 and 2
_LONGEST_KEY = 16_384


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def framed(tag: bytes, content: bytes) -> bytes:
    return tag + varint(len(content)) + content


class Memo(dict[K, V], Generic[K, V]):
    """A bounded cache whose hits cost one dict look-up, with no call."""

    def __init__(self, compute: Callable[[K], V], most: int) -> None:
        self._compute, self._most = compute, most

    def __missing__(self, key: K) -> V:
        if len(self) >= self._most:
            self.clear()
        value = self._compute(key)
        if not isinstance(key, bytes) or len(key) <= _LONGEST_KEY:
            self[key] = value
        return value
