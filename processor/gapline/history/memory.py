"""What one run remembers of the content that it has forwarded: digests and addresses, no text."""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from gapline.hashtable import ABSENT, HashTable

MOST_BYTES: Final = 1 << 20  # for each run: about 10,000 pieces

# The columns of a piece. Pieces that can be hashed in one go form a block, which its first notes.
END: Final = 0
DIGEST: Final = 1  # 0 for one that never matches
BLOCK_PIECES: Final = 2
BLOCK_DIGEST: Final = 3
WIDTH: Final = 4

_PASSAGE_BYTES: Final = 500
_PIECE_BYTES: Final = 100  # with its share of the index
_NUMBER: Final = 1
_POSITION: Final = 2


@final
@mypyc_attr(acyclic=True)
class Address:
    """Of a value or a list. `event` is the number of the span's event that has it, or -1."""

    def __init__(self, trace: bytes, span: i64, event: i64, key: bytes) -> None:
        self.trace = trace
        self.span = span
        self.event = event
        self.key = key


@final
@mypyc_attr(acyclic=True)
class Passage:
    """A sequence that has left. It never changes."""

    def __init__(
        self, address: Address, variety: i64, shape: i64, separator: bytes, pieces: vec[i64]
    ) -> None:
        self.address = address
        self.variety = variety  # Only sequences of one variety can stand for each other.
        self.shape = shape
        self.separator = separator
        self.pieces = pieces
        self.count: i64 = len(pieces) // WIDTH
        self.start: i64 = 0

        self.number: i64 = 0
        self.indexed: i64 = 0  # how many of the index's rows lead here

    def get(self, position: i64, column: i64) -> i64:
        return self.pieces[position * WIDTH + column]

    def start_of(self, position: i64) -> i64:
        return self.get(position - 1, END) + len(self.separator) if position else self.start

    def memory(self) -> i64:
        return _PASSAGE_BYTES + len(self.address.key) + self.count * _PIECE_BYTES


@final
class History:
    """A digest leads to the latest passage that has it. One that none leads to is forgotten, and
    beyond MOST_BYTES so is the one that was used longest ago."""

    def __init__(self) -> None:
        self.memory: i64 = 0
        self.found_at: i64 = 0
        self._passages: dict[int, Passage] = {}
        self._index = HashTable(3)
        self._indexed: i64 = 0
        self._numbered: i64 = 0

    def find(self, variety: i64, digest: i64) -> Passage | None:
        """`found_at` is then the position of the piece."""
        row = self._index.find(digest ^ variety)
        if row == ABSENT:
            return None
        self.found_at = self._index.get(row, _POSITION)
        return self._passages.get(self._index.get(row, _NUMBER))

    def remember(self, passage: Passage) -> None:
        """Also one that it has, which counts as a use."""
        self._forget(passage)
        self._add(passage)
        while self.memory > MOST_BYTES:
            self._forget(next(iter(self._passages.values())))
        if self._index.size > 2 * self._indexed + 64:  # Its rows cannot be removed one by one.
            passages = list(self._passages.values())
            self._passages, self._index, self._indexed, self.memory = {}, HashTable(3), 0, 0
            for each in passages:
                self._add(each)

    def pack(self) -> list[Any]:
        """Plain values, which are a stored format."""
        return [
            (
                (each.address.trace, each.address.span, each.address.event, each.address.key),
                (each.variety, each.shape, each.separator, each.start),
                bytes(memoryview(each.pieces)),
            )
            for each in self._passages.values()
        ]

    def unpack(self, values: list[Any]) -> None:
        for (trace, span, event, key), (variety, shape, separator, start), cells in values:
            pieces = vec[i64](memoryview(cells).cast("q"))
            passage = Passage(Address(trace, span, event, key), variety, shape, separator, pieces)
            passage.start = start
            self._add(passage)

    def _add(self, passage: Passage) -> None:
        self._numbered += 1
        passage.number, passage.indexed = self._numbered, 0
        index = self._index
        # Pieces mostly come from one earlier passage, which is told of a whole row of them at once.
        loser: i64 = 0
        lost: i64 = 0
        for position in range(passage.count):
            digest = passage.get(position, DIGEST)
            if not digest:
                continue
            row = index.find_or_add(digest ^ passage.variety)
            owner = index.get(row, _NUMBER)
            if owner == passage.number:
                continue
            if owner != loser:
                self._take_rows(loser, lost)
                loser, lost = owner, 0
            lost += 1
            index.put(row, _NUMBER, passage.number)
            index.put(row, _POSITION, position)
            passage.indexed += 1
        self._take_rows(loser, lost)
        if passage.indexed:
            self._passages[passage.number] = passage
            self._indexed += passage.indexed
            self.memory += passage.memory()

    def _take_rows(self, number: i64, count: i64) -> None:
        passage = self._passages.get(number)
        if passage is not None:
            passage.indexed -= count
            self._indexed -= count
            if not passage.indexed:
                self._forget(passage)

    def _forget(self, passage: Passage) -> None:
        if self._passages.pop(passage.number, None) is not None:
            self._indexed -= passage.indexed
            self.memory -= passage.memory()
