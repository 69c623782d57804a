"""A bounded cache for hot paths. A hit is a plain dict look-up and runs no Python code."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K", bytes, str)
V = TypeVar("V")

_MOST_KEYS = 4096
_LONGEST_KEY = 512


class Memo(dict[K, V]):
    """For many short keys, such as the attributes that every span repeats."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute: Callable[[K], V] = compute

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if len(key) <= _LONGEST_KEY:
            if len(self) >= _MOST_KEYS:
                self.clear()
            self[key] = value
        return value
