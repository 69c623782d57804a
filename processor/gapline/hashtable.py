"""A hash table of 64-bit integers, for what is remembered of every span.

A dict of objects costs several times the time and the memory, and has to be taken apart to be
stored. These rows are one array, and are stored as its bytes.
"""

import os
from typing import Final, Generic, TypeVar, final

from librt.vecs import extend, vec
from mypy_extensions import i32, i64, mypyc_attr

T = TypeVar("T")

ABSENT: Final = -1

_FEW_ROWS: Final = 8  # so many are searched one by one, with no index
_MANY_ROWS: Final = 512
_MOST_ROWS_ADDED: Final = 256  # at once. The array has spare room, which is best left untouched.
# Random, so that no sender can choose ids that pile up in one place. It never affects a result.
_SCATTER: Final[i64] = int.from_bytes(os.urandom(8), signed=True) | 1
_LARGEST_ENTRY: Final = 2**31 - 1


@final
@mypyc_attr(acyclic=True)
class HashTable:
    """Rows of `width` integers, in the order they were added. The first of each is its key."""

    def __init__(self, width: i64) -> None:
        self.size: i64 = 0
        self._width: Final = width
        self._cells = vec[i64]()
        # 0 where free. Otherwise row + 1, and above that some bits of the key's hash, which spare
        # a search the rows of other keys.
        self._index = vec[i32]()
        self._shift: i64 = 0
        self._prefetched: i32 = 0  # A compiler would drop reads that lead nowhere.

    def find(self, key: i64) -> i64:
        """The row with this key, or ABSENT."""
        if self.size <= _FEW_ROWS:
            for row in range(self.size):
                if self.get(row, 0) == key:
                    return row
            return ABSENT
        return self._row_at(self._place_for(key))

    def find_or_add(self, key: i64) -> i64:
        if self.size <= _FEW_ROWS:
            row = self.find(key)
            return self.add(key) if row == ABSENT else row
        place = self._place_for(key)
        row = self._row_at(place)
        return self._add_at(place, key) if row == ABSENT else row

    def is_large(self) -> bool:
        """Whether its index leaves the CPU's cache between one request and the next."""
        return self.size > _MANY_ROWS

    def prefetch(self, keys: vec[i64]) -> None:
        """Of a large table. In a loop this short, the CPU waits for many reads at once."""
        index, seen = self._index, i32(0)
        for key in keys:
            seen |= index[self._home_of(key)]
        self._prefetched = seen

    def has_at(self, row: i64, key: i64) -> bool:
        return 0 <= row < self.size and self.get(row, 0) == key

    def add(self, key: i64) -> i64:
        """A new row of zeros, for a key that is absent."""
        return self._add_at(self._place_for(key) if self.size > _FEW_ROWS else ABSENT, key)

    def get(self, row: i64, column: i64) -> i64:
        at = row * self._width + column
        return self._cells[at]

    def put(self, row: i64, column: i64, value: i64) -> None:
        at = row * self._width + column
        self._cells[at] = value

    def increase(self, row: i64, column: i64, amount: i64) -> i64:
        value = self.get(row, column) + amount
        self.put(row, column, value)
        return value

    def take(self) -> "HashTable":
        """Its rows in another table, which leaves this one empty."""
        other = HashTable(self._width)
        other.size, self.size = self.size, 0
        other._cells, self._cells = self._cells, other._cells
        other._index, self._index = self._index, other._index
        other._shift = self._shift
        return other

    def copy_row(self, source: "HashTable", row: i64) -> None:
        copy = self.add(source.get(row, 0))
        for column in range(i64(1), self._width):
            self.put(copy, column, source.get(row, column))

    def memory(self) -> i64:
        """On average, and the same after `load`, since decisions depend on it."""
        return self.size * (12 * self._width + 24)

    def to_bytes(self) -> bytes:
        return bytes(memoryview(self._cells)[: self.size * self._width])

    def load(self, cells: bytes) -> None:
        self._cells = vec[i64](memoryview(cells).cast("q"))
        self.size = len(self._cells) // self._width
        if self.size > _FEW_ROWS:
            self._rebuild_index()

    def _add_at(self, place: i64, key: i64) -> i64:
        row = self.size
        if row * self._width == len(self._cells):
            more = min(max(row, 4), _MOST_ROWS_ADDED) * self._width
            self._cells = extend(self._cells, vec[i64]([0] * more))
        self.put(row, 0, key)
        self.size += 1
        if 2 * self.size <= len(self._index):
            self._index_row(place, key, row)
        elif self.size > _FEW_ROWS:
            self._rebuild_index()
        return row

    def _place_for(self, key: i64) -> i64:
        """In the index: the place that has the key, or else the free one where it belongs."""
        mask: i64 = len(self._index) - 1
        place, stamp = self._home_of(key), _stamp(key, mask)
        while entry := i64(self._index[place]):
            if entry & ~mask == stamp and self.get((entry & mask) - 1, 0) == key:
                break
            place = place + 1 & mask
        return place

    def _home_of(self, key: i64) -> i64:
        mask: i64 = len(self._index) - 1
        return key * _SCATTER >> (self._shift & 63) & mask

    def _row_at(self, place: i64) -> i64:
        mask: i64 = len(self._index) - 1
        return (i64(self._index[place]) & mask) - 1

    def _index_row(self, place: i64, key: i64, row: i64) -> None:
        entry = i32(_stamp(key, len(self._index) - 1) | row + 1)
        self._index[place] = entry

    def _rebuild_index(self) -> None:
        bits: i64 = 6
        while 1 << bits < 5 * self.size:
            bits += 1
        self._index, self._shift = vec[i32]([0] * (1 << bits)), 64 - bits
        for row in range(self.size):
            key = self.get(row, 0)
            self._index_row(self._place_for(key), key, row)


@final
class Cache(Generic[T]):
    """Objects by their keys. It starts afresh when it is full."""

    def __init__(self, most: i64) -> None:
        self._most = most
        self._rows = HashTable(1)
        self._values: list[T] = []

    def get(self, key: i64) -> T | None:
        row = self._rows.find(key)
        return None if row == ABSENT else self._values[row]

    def add(self, key: i64, value: T) -> T:
        if len(self._values) == self._most:
            self._rows, self._values = HashTable(1), []
        self._rows.add(key)
        self._values.append(value)
        return value


def _stamp(key: i64, mask: i64) -> i64:
    return key * _SCATTER & _LARGEST_ENTRY & ~mask
