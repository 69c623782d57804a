"""What each run kept and lost, in a table for the terminal."""

import heapq
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

from gapline.apply.counts import Counts, RunCounts
from gapline.otlp.signals import Signal

RUNS_LISTED = 20
NAMES_LISTED = 5
_HEADINGS = (
    *("run", "arrived", "kept", "fragments lost", "others lost", "errors lost"),
    *("steps", "steps lost", "bytes in", "bytes out", "bytes cut"),
)


class Summary:
    def __init__(self) -> None:
        self.counts = Counts()
        self.relayed: dict[Signal, Path] = {}
        self.records_path: Path | None = None

    def lines(self) -> Iterator[str]:
        yield from self._table()
        if most := self.counts.omitted_names.most_common(NAMES_LISTED):
            yield "Most omitted: " + ", ".join(f"{shown(name)} ({n:,})" for name, n in most)
        yield (
            "Counts are events: spans and span events. Bytes are of spans, in protobuf. "
            f"Receipts written: {self.counts.receipts:,}."
        )
        if self.records_path and Signal.LOGS not in self.relayed:
            yield f"A row marked (logs) counts log records, which went to {self.records_path}."
        for signal, path in self.relayed.items():
            yield f"{signal.title()} passed unchanged to {path}."

    def _table(self) -> Iterator[str]:
        runs = self.counts.runs
        worst = heapq.nlargest(
            RUNS_LISTED,
            runs,
            key=lambda key: (runs[key].arrived - runs[key].kept, runs[key].arrived),
        )
        rows = [(shown(key[0]) + " (logs)" * key[1], runs[key].row()) for key in worst]
        totals = RunCounts().row()
        for run in runs.values():
            totals = list(map(operator.add, totals, run.row()))
        if len(runs) > len(worst):
            rest = [total - sum(row[at] for _, row in rows) for at, total in enumerate(totals)]
            rows.append((f"{len(runs) - len(worst):,} more runs", rest))
        if len(runs) != 1:
            rows.append((f"all {len(runs):,} runs", totals))
        table = [_HEADINGS, *((name, *(f"{n:,}" for n in row)) for name, row in rows)]
        return aligned([row if totals[-1] else row[:-1] for row in table])


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def shown(name: str | bytes) -> str:
    """A trace's text must not be able to steer the terminal."""
    if isinstance(name, bytes):
        return name[:32].hex() or "(no trace id)"
    return name[:60] if name.isprintable() else ascii(name[:60])
