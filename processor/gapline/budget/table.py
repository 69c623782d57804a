"""Records in order of last use, with a list of changes for whoever stores them."""

from collections import OrderedDict
from collections.abc import Iterable
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec import Struct


class Record(Struct, gc=False, omit_defaults=True):
    key: bytes
    number: int = 0  # fixed for the record's life
    turn: int = 0  # rises with each use
    resting: bool = False


R = TypeVar("R", bound=Record)


class Table(Generic[R]):
    """`active` and `resting` each begin with the record that was used longest ago."""

    def __init__(self, stored: Iterable[R] | None = None) -> None:
        self.active: OrderedDict[bytes, R] = OrderedDict()
        self.resting: OrderedDict[bytes, R] = OrderedDict()
        # By number; None for a removal. Kept only when there is a store to empty it.
        self.changes: dict[int, R | None] | None = None if stored is None else {}
        self._turn = 0
        for record in sorted(stored or (), key=attrgetter("turn")):
            (self.resting if record.resting else self.active)[record.key] = record
            self._turn = record.turn

    def __len__(self) -> int:
        return len(self.active) + len(self.resting)

    def get(self, key: bytes) -> R | None:
        return self.active.get(key) or self.resting.get(key)

    def put(self, record: R, *, used: bool = True) -> None:
        """Add a record or note its change. Unless it was `used`, it keeps its place in line."""
        if used or not record.number:
            if record.number:
                self._unlist(record)
            record.turn = self._turn = self._turn + 1
            record.number = record.number or record.turn
            (self.resting if record.resting else self.active)[record.key] = record
        if self.changes is not None:
            self.changes[record.number] = record

    def remove(self, record: R) -> None:
        self._unlist(record)
        if self.changes is not None:
            self.changes[record.number] = None

    def _unlist(self, record: R) -> None:
        if self.resting.pop(record.key, None) is None:
            del self.active[record.key]
