"""The spans that wait for the exporter.

When it is full the oldest give way, as they do in the stock processor, so endings survive. A
receipt or a stand-in never gives way: it steps aside into `set_aside`, which also takes those
whose export failed, and which is sent first.
"""

import threading
from collections import deque
from collections.abc import Sequence

from gapline.budget.span import RECEIPT, STAND_IN, Span

MOST_SET_ASIDE = 25_000
_REPORTS = (RECEIPT, STAND_IN)


def is_report(span: Span) -> bool:
    """Whether it tells of a loss, so that losing it too would be a silent one."""
    return span.kind in _REPORTS


class Outbox:
    """Thread-safe, for one thread that takes and any that put."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._queue: deque[Span] = deque()
        self._reports_queued = 0
        self._set_aside: deque[Span] = deque()
        self._left = 0
        self.entered = 0
        self.reports_lost = 0

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def set_aside(self) -> int:
        return len(self._set_aside)

    def has_passed(self, entered: int) -> bool:
        """Whether everything that had entered by then has left the queue."""
        return self._left >= entered

    def put(self, spans: Sequence[Span]) -> None:
        with self._lock:
            self._queue += spans
            self._reports_queued += sum(map(is_report, spans))
            self.entered += len(spans)

    def shed(self, most: int) -> list[Span]:
        """Remove up to `most` of the spans that are over capacity."""
        lost: list[Span] = []
        with self._lock:
            excess = min(most, len(self._queue) - self._reports_queued - self._capacity)
            while len(lost) < excess or self._reports_queued > MOST_SET_ASIDE:
                (span,) = self._take(1)
                (self._set_aside if is_report(span) else lost).append(span)
            self._bound_set_aside()
        return lost

    def take(self, most: int) -> list[Span]:
        with self._lock:
            return self._take(most)

    def take_set_aside(self, most: int) -> list[Span]:
        with self._lock:
            return _pop_first(self._set_aside, most)

    def put_aside(self, reports: Sequence[Span], *, first: bool = False) -> None:
        with self._lock:
            if first:
                self._set_aside.extendleft(reversed(reports))
            else:
                self._set_aside += reports
            self._bound_set_aside()

    def _take(self, most: int) -> list[Span]:
        spans = _pop_first(self._queue, most)
        self._reports_queued -= sum(map(is_report, spans))
        self._left += len(spans)
        return spans

    def _bound_set_aside(self) -> None:
        excess = len(self._set_aside) - MOST_SET_ASIDE
        self.reports_lost += len(_pop_first(self._set_aside, excess))


def _pop_first(spans: deque[Span], most: int) -> list[Span]:
    return [spans.popleft() for _ in range(min(most, len(spans)))]
