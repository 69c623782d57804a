"""Records in order of last use, with a note of the changes for whoever stores them."""

from collections import OrderedDict
from typing import Final, Generic, TypeVar, final

from mypy_extensions import i64


class Record:
    def __init__(self, key: bytes) -> None:
        self.key = key
        self.group: i64 = -1  # not registered
        self.last_use: i64 = 0  # rises with each use of any record
        self.is_open = False  # for a change, in the current call
        self.stored_bytes: i64 = 0


R = TypeVar("R", bound=Record)


@final
class Registry(Generic[R]):
    """Each group begins with the record that was used longest ago."""

    def __init__(self, groups: int) -> None:
        self.groups: Final[list[OrderedDict[bytes, R]]] = [OrderedDict() for _ in range(groups)]
        # None for a removal. Kept only when there is a store to empty it.
        self.changes: dict[bytes, R | None] | None = None
        self.stored_bytes: i64 = 0  # of each record's latest copy
        self._uses: i64 = 0

    def __len__(self) -> int:
        return sum([len(group) for group in self.groups])

    def records(self) -> list[R]:
        return [record for group in self.groups for record in group.values()]

    def get(self, key: bytes) -> R | None:
        for group in self.groups:
            if key in group:
                return group[key]
        return None

    def oldest(self, group: i64) -> R | None:
        for record in self.groups[group].values():
            return record
        return None

    def use(self, record: R, group: i64) -> None:
        """Put it at the end of a group."""
        if record.group >= 0:
            del self.groups[record.group][record.key]
        self._uses += 1
        record.group, record.last_use = group, self._uses
        self.groups[group][record.key] = record
        self.note_change(record)

    def note_change(self, record: R) -> None:
        if self.changes is not None:
            self.changes[record.key] = record

    def note_stored(self, record: R, size: i64) -> None:
        self.stored_bytes += size - record.stored_bytes
        record.stored_bytes = size

    def remove(self, record: R) -> None:
        self.note_stored(record, 0)
        del self.groups[record.group][record.key]
        record.group = -1
        if self.changes is not None:
            self.changes[record.key] = None

    def restore(self, records: list[R]) -> None:
        """Take stored records, and note changes from now on."""
        for record in sorted(records, key=lambda record: record.last_use):
            self.groups[record.group][record.key] = record
            self._uses = record.last_use
        self.changes = {}
