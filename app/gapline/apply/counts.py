"""What each run kept and lost."""

from collections import Counter
from typing import Final, final

from mypy_extensions import i64

from gapline.budget.item import Item, Synthetic
from gapline.conventions import kind

RunLabel = tuple[str | bytes, bool]

_ORDINARY: Final[RunLabel] = ("no run", True)


@final
class RunCounts:
    def __init__(self) -> None:
        self.arrived: i64 = 0
        self.kept: i64 = 0
        self.steps: i64 = 0
        self.bytes_in: i64 = 0
        self.bytes_out: i64 = 0
        self.fragments = self.others = self.errors = self.lost_steps = self.cut_bytes = 0

    def row(self) -> list[int]:
        events = [self.arrived, self.kept, self.fragments, self.others, self.errors]
        return [*events, self.steps, self.lost_steps, self.bytes_in, self.bytes_out, self.cut_bytes]


@final
class Counts:
    def __init__(self) -> None:
        self.runs: Final[dict[RunLabel, RunCounts]] = {}
        self.omitted_names: Final[Counter[str]] = Counter()
        self.receipts = 0

    def count_arrivals(self, items: list[Item]) -> None:
        for item in items:
            run = self._run_of(item)
            run.arrived += 1 + item.folded + item.event_count
            run.steps += item.count_with(kind.STEP | kind.BILLED)
            run.bytes_in += item.weight

    def count_departures(self, items: list[Item]) -> None:
        """Once they have been rendered."""
        for item in items:
            run = self._run_of(item)
            run.bytes_out += item.size
            if not isinstance(item.payload, Synthetic):
                run.kept += 1 + item.folded + item.kept_event_count()
            elif receipt := item.payload.receipt:
                run.fragments += receipt.omitted_fragment_events
                run.others += receipt.omitted_other_events
                run.errors += receipt.omitted_errors or 0
                run.lost_steps += receipt.omitted_steps or 0
                run.cut_bytes += receipt.cut_bytes
                self.omitted_names.update(receipt.omitted_names)
                self.receipts += 1

    def _run_of(self, item: Item) -> RunCounts:
        label = _ORDINARY if item.has(kind.PASSES) else item.run_label()
        run = self.runs.get(label)
        if run is None:
            run = self.runs[label] = RunCounts()
        return run
