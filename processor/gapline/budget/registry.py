"""Records in order of last use, with a note of the changes for whoever stores them."""

from collections.abc import Callable
from typing import Final, Generic, TypeVar, cast, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr


@mypyc_attr(acyclic=True)
class Record:
    def __init__(self, key: bytes) -> None:
        self.key: Final = key
        self.group: i64 = -1  # not registered
        self.last_use: i64 = 0  # rises with each use of any record
        self.is_open = False  # for a change, in the current call
        self.stored_bytes: i64 = 0

    def extent(self) -> i64:
        """The one figure that is asked of many records at once, and so must need no unpacking."""
        raise NotImplementedError

    def can_be_packed(self) -> bool:
        """Only its registry may refer to it, and unpacking it must be quick."""
        return False


@final
@mypyc_attr(acyclic=True)
class Packed(Record):
    """A record in its stored form, which takes a third of the memory of its objects."""

    def __init__(self, record: Record, content: bytes, unpack: "Unpack") -> None:
        super().__init__(record.key)
        self.group, self.last_use = record.group, record.last_use
        self.stored_bytes = record.stored_bytes
        self.content: Final = content
        self.unpack: Final = unpack
        self._extent = record.extent()

    def extent(self) -> i64:
        return self._extent


Unpack = Callable[[bytes, bytes], Record]
"""From a key and a stored form."""

R = TypeVar("R", bound=Record)


@final
class _Group:
    """Its records' uses, in order. One that a later use has replaced is swept up later."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._keys: list[bytes] = []
        self._uses = vec[i64]()
        self._head: i64 = 0
        self._idle: i64 = 0  # `next_idle` has been over those before it

    def add(self, record: Record, records: dict[bytes, Record]) -> None:
        if len(self._keys) > 2 * self.count + 64:
            self._sweep(records)
        self._keys.append(record.key)
        self._uses = append(self._uses, record.last_use)

    def oldest(self, records: dict[bytes, Record]) -> Record | None:
        while self._head < len(self._keys):
            if (record := self._current(self._head, records)) is not None:
                return record
            self._head += 1
        return None

    def next_idle(self, used_by: i64, records: dict[bytes, Record]) -> Record | None:
        while self._idle < len(self._keys) and self._uses[self._idle] <= used_by:
            self._idle += 1
            if (record := self._current(self._idle - 1, records)) is not None:
                return record
        return None

    def _current(self, at: i64, records: dict[bytes, Record]) -> Record | None:
        record = records.get(self._keys[at])
        return record if record is not None and record.last_use == self._uses[at] else None

    def _sweep(self, records: dict[bytes, Record]) -> None:
        keys: list[bytes] = []
        uses = vec[i64]()
        idle: i64 = 0
        for at in range(self._head, len(self._keys)):
            if self._current(at, records) is not None:
                keys.append(self._keys[at])
                uses = append(uses, self._uses[at])
                idle += 1 if at < self._idle else 0
        self._keys, self._uses, self._head, self._idle = keys, uses, 0, idle


@final
class Registry(Generic[R]):
    """Each record is an `R`, or `Packed` until it is next needed."""

    def __init__(self, groups: int) -> None:
        self.records: Final[dict[bytes, Record]] = {}
        # None for a removal. Kept only when there is a store to empty it.
        self.changes: dict[bytes, Record | None] | None = None
        self.stored_bytes: i64 = 0  # of each record's latest copy
        self.last_group: Final[i64] = groups - 1  # of those that are finished
        self._groups: Final = [_Group() for _ in range(groups)]
        self._uses: i64 = 0

    def __len__(self) -> int:
        return len(self.records)

    def count(self, group: i64) -> i64:
        return self._groups[group].count

    def get(self, key: bytes) -> R | None:
        record = self.records.get(key)
        return None if record is None else self.unpacked(record)

    def oldest(self, group: i64) -> Record | None:
        return self._groups[group].oldest(self.records)

    def unpacked(self, record: Record) -> R:
        if not isinstance(record, Packed):
            return cast(R, record)
        whole = self.records[record.key] = record.unpack(record.key, record.content)
        whole.stored_bytes = record.stored_bytes
        return cast(R, whole)

    def next_to_pack(self, group: i64, uses_since: i64) -> Record | None:
        """One that has not had any of so many latest uses. Each is offered once for each use."""
        while True:
            record = self._groups[group].next_idle(self._uses - uses_since, self.records)
            if record is None or record.can_be_packed():
                return record

    def pack(self, record: Record, content: bytes, unpack: Unpack) -> None:
        """Keep only its stored form."""
        self.records[record.key] = packed = Packed(record, content, unpack)
        if self.changes is not None and record.key in self.changes:
            self.changes[record.key] = packed

    def use(self, record: Record, group: i64) -> None:
        """Put it at the end of a group."""
        if record.group >= 0:
            self._groups[record.group].count -= 1
        else:
            self.records[record.key] = record
        self._uses += 1
        record.group, record.last_use = group, self._uses
        self._groups[group].count += 1
        self._groups[group].add(record, self.records)
        self.note_change(record)

    def note_change(self, record: Record) -> None:
        if self.changes is not None:
            self.changes[record.key] = record

    def note_stored(self, record: Record, size: i64) -> None:
        self.stored_bytes += size - record.stored_bytes
        record.stored_bytes = size

    def remove(self, record: Record) -> None:
        self.note_stored(record, 0)
        del self.records[record.key]
        self._groups[record.group].count -= 1
        record.group = -1
        if self.changes is not None:
            self.changes[record.key] = None

    def restore(self, record: Record) -> None:
        """Take a stored record. They may come in any order, and `resume` must follow."""
        self.records[record.key] = record
        self._groups[record.group].count += 1

    def resume(self) -> None:
        """Put the restored records in order, and note changes from now on."""
        for record in sorted(self.records.values(), key=lambda record: record.last_use):
            self._groups[record.group].add(record, self.records)
            self._uses = record.last_use
        self.changes = {}
