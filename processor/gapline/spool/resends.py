"""Digests of recent requests, by which one that is sent again is known."""

from collections import deque
from collections.abc import Iterable

_DIGEST_BYTES = 16
MOST_REMEMBERED = 250_000

Generation = tuple[float, bytes]
"""The time of a checkpoint, and the joined digests of the requests since the one before."""


class Resends:
    def __init__(self, stored: Iterable[Generation]) -> None:
        self.generations = deque(stored)
        self._fresh: list[bytes] = []
        self._known = {digest for _, joined in self.generations for digest in _split(joined)}

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._known

    def add(self, digest: bytes) -> None:
        self._known.add(digest)
        self._fresh.append(digest)

    def unstored(self, now: float) -> Generation:
        return now, b"".join(self._fresh)

    def mark_stored(self, generation: Generation) -> None:
        self._fresh.clear()
        if generation[1]:
            self.generations.append(generation)

    def expire(self, before: float) -> None:
        while self.generations and (
            self.generations[0][0] < before or len(self._known) > MOST_REMEMBERED
        ):
            self._known.difference_update(_split(self.generations.popleft()[1]))

    def oldest_time(self, now: float) -> float:
        return self.generations[0][0] if self.generations else now


def _split(joined: bytes) -> list[bytes]:
    return [joined[at : at + _DIGEST_BYTES] for at in range(0, len(joined), _DIGEST_BYTES)]
