"""A bounded cache for hot paths. A hit is a plain dict look-up and runs no Python code."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def _length_if_bytes(key: object) -> int:
    return len(key) if isinstance(key, bytes) else 0


class Memo(dict[K, V]):
    """Holds up to `most` values, and none whose key is longer than `longest_key`."""

    def __init__(
        self,
        compute: Callable[[K], V],
        most: int,
        size_of_key: Callable[[K], int] = _length_if_bytes,
        longest_key: int = 16_384,
    ) -> None:
        self._compute, self._most = compute, most
        self._size_of_key, self._longest_key = size_of_key, longest_key

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if self._size_of_key(key) <= self._longest_key:
            if len(self) >= self._most:
                self.clear()
            self[key] = value
        return value


def short_memo(compute: Callable[[K], V], size_of_key: Callable[[K], int]) -> Memo[K, V]:
    """For many short keys, such as the attributes that every span repeats."""
    return Memo(compute, 4096, size_of_key, longest_key=512)
