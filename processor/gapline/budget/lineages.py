"""The parent links of all traces, within a bound on their memory."""

from typing import Final, cast, final

from mypy_extensions import i64

from gapline.budget.item import Item
from gapline.budget.lineage import Lineage
from gapline.budget.registry import Record, Registry

_UNFINISHED: Final = 0
_FINISHED: Final = 1


@final
class Lineages:
    """Finished traces get a quarter of the memory, so that they do not crowd out the others."""

    def __init__(self, max_bytes: i64, max_omitted: i64) -> None:
        self.registry: Final[Registry[Lineage]] = Registry(2)
        self.memory: i64 = 0
        self._finished_memory: i64 = 0
        self._max_bytes, self._max_omitted = max_bytes, max_omitted
        self._open: Final[dict[bytes, Lineage]] = {}
        # Log records have no links. They share one that stays empty, and is never registered.
        self.of_records: Final = Lineage(b"")
        self.of_records.is_open = True

    def of(self, item: Item) -> Lineage:
        """Opened for a change."""
        return self.of_records if item.origin.is_of_records else self.open(item.trace_id)

    def restore(self, lineage: Lineage) -> None:
        self.registry.restore(lineage)
        lineage.counted_memory = lineage.memory()
        self._count(lineage, 1)

    def open(self, trace_id: bytes) -> Lineage:
        """For a change. `close` must follow."""
        lineage = self._open.get(trace_id)
        if lineage is None:
            lineage = self.registry.get(trace_id) or Lineage(trace_id)
            self.reopen(lineage)
        return lineage

    def reopen(self, lineage: Lineage) -> None:
        if not lineage.is_open:
            lineage.is_open, self._open[lineage.key] = True, lineage
            self._count(lineage, -1)

    def close(self) -> None:
        for lineage in self._open.values():
            lineage.is_open = False
            lineage.forget_omitted_beyond(self._max_omitted)
            is_finished = lineage.is_finished and not lineage.held and not lineage.unseen
            self.registry.use(lineage, _FINISHED if is_finished else _UNFINISHED)
            lineage.counted_memory = lineage.memory()
            self._count(lineage, 1)
        self._open.clear()

    def next_to_forget(self) -> Lineage | None:
        """An unfinished one, if forgetting finished ones is not enough."""
        while self._finished_memory > self._max_bytes // 4 or self.memory > self._max_bytes:
            if (oldest := self.registry.oldest(_FINISHED)) is not None:
                self.forget(oldest)
            else:
                return self.registry.unpacked(cast(Record, self.registry.oldest(_UNFINISHED)))
        return None

    def forget(self, lineage: Record) -> None:
        self._count(lineage, -1)
        self.registry.remove(lineage)

    def _count(self, lineage: Record, sign: i64) -> None:
        self.memory += sign * lineage.extent()
        if lineage.group == _FINISHED:
            self._finished_memory += sign * lineage.extent()
