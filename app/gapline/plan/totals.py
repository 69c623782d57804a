"""What went into a budget, or came out of it."""

from collections.abc import Iterable
from typing import Final, final

from mypy_extensions import i64

from gapline.budget.item import Item, Synthetic
from gapline.conventions import kind


@final
class Totals:
    """Turns, calls and errors count the spans, events and log records that record one."""

    def __init__(self) -> None:
        self.events: i64 = 0
        self.spans: i64 = 0
        self.log_records: i64 = 0
        self.bytes: i64 = 0
        self.turns: i64 = 0
        self.calls: i64 = 0
        self.errors: i64 = 0

    def count(self, item: Item) -> None:
        self.events += 1 + item.kept_event_count()
        if item.origin.is_of_records:
            self.log_records += 1
        else:
            self.spans += 1
        if item.has(kind.STEP | kind.ERROR):
            self.turns += item.has(kind.TURN)
            self.calls += item.count_with(kind.CALL)
            self.errors += item.has(kind.ERROR)

    def evidence(self) -> int:
        return self.turns + self.calls + self.errors


def sum_of(parts: Iterable[Totals]) -> Totals:
    total = Totals()
    for part in parts:
        total.events += part.events
        total.spans += part.spans
        total.log_records += part.log_records
        total.bytes += part.bytes
        total.turns += part.turns
        total.calls += part.calls
        total.errors += part.errors
    return total


@final
class Arrivals:
    def __init__(self) -> None:
        self.totals: Final = Totals()
        self.runs: Final[set[int]] = set()

    def count(self, items: list[Item]) -> None:
        for item in items:
            self.totals.count(item)
            if not item.has(kind.PASSES):
                self.runs.add(_run_of(item))


@final
class Outcome:
    """What one budget let out of one signal."""

    def __init__(self, is_of_records: bool) -> None:
        self._is_of_records: Final = is_of_records
        self.out: Final = Totals()
        self.touched_runs: Final[set[int]] = set()
        self.runs_with_gaps: Final[set[int]] = set()

    def count(self, items: list[Item]) -> None:
        for item in items:
            if item.origin.is_of_records != self._is_of_records:
                continue
            self.out.count(item)
            if item.is_folded:
                self.touched_runs.add(_run_of(item))
            elif isinstance(item.payload, Synthetic) and item.payload.receipt:
                self.touched_runs.add(_run_of(item))
                self.runs_with_gaps.add(_run_of(item))


def _run_of(item: Item) -> int:
    return hash(item.run_id or item.trace_id)
