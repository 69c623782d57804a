"""Held units in order of arrival, with constant work for each."""

from collections.abc import Iterator
from typing import final

from librt.vecs import append, extend, vec
from mypy_extensions import i64

from gapline.budget.item import Unit


@final
class Line:
    """A unit that is not held any more need not be taken out: it is skipped, and swept up later."""

    def __init__(self) -> None:
        self._units = vec[Unit | None]()
        self._head: i64 = 0
        self._sweep_at: i64 = 32

    def add(self, unit: Unit) -> None:
        if len(self._units) >= self._sweep_at:
            self._sweep()
        self._units = append(self._units, unit)

    def put_back(self, unit: Unit) -> None:
        """Return one that was taken. Only others that were put back can be older than it."""
        if self._head == 0:
            self._units = extend(vec[Unit | None]([None]), self._units)
            self._head = 1
        self._head -= 1
        at = self._head
        while at + 1 < len(self._units):
            following = self._units[at + 1]
            if following is not None and following.number > unit.number:
                break
            self._units[at] = following
            at += 1
        self._units[at] = unit

    def first(self) -> Unit | None:
        while self._head < len(self._units):
            unit = self._units[self._head]
            if unit is not None and unit.is_held:
                return unit
            self.drop_first()
        return None

    def drop_first(self) -> None:
        self._units[self._head] = None
        self._head += 1

    def held(self) -> Iterator[Unit]:
        for at in range(self._head, len(self._units)):
            unit = self._units[at]
            if unit is not None and unit.is_held:
                yield unit

    def _sweep(self) -> None:
        units = vec[Unit | None]([None] * min(self._head, 16))  # room to put some back
        self._head = len(units)
        for unit in self._units:
            if unit is not None and unit.is_held:
                units = append(units, unit)
        self._units = units
        self._sweep_at = 2 * len(units) + 32
