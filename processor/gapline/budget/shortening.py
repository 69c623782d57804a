"""What a run's spans lose or fold away, and what they weigh as a result.

References are made as a span leaves, since only then is it known what has left before it. But a
byte ceiling must weigh held spans too. So under one, each arrival is also priced against all the
arrivals before it. That price is too low if one of those is later cut or omitted, which shows when
the span is about to leave. It then stays, at its true price, until the window has made room.
"""

from typing import Final, final

from mypy_extensions import i64

from gapline import marks
from gapline.budget.item import Item
from gapline.budget.limits import Limits
from gapline.budget.outlet import Outlet
from gapline.budget.repeating import Repeater
from gapline.content.cutting import NO_LIMIT, Cutter
from gapline.content.node import Node
from gapline.conventions import kind
from gapline.history.folding import Folding
from gapline.history.memory import History
from gapline.history.references import IN_SPAN

_MARK_KEYS: Final = [marks.REFERENCES]
_LANGFUSE_MARK_KEYS: Final = [marks.REFERENCES, marks.for_langfuse(marks.REFERENCES)]
_LEAST_SPAN_BYTES: Final = 768  # A smaller one has no room for what is worth a reference.


@final
class Draft:
    """A span that is open, with its cuts made and its references planned."""

    def __init__(self, span: Node, folding: Folding | None) -> None:
        self.span = span
        self.folding = folding


@final
class Shortener:
    """One run's. Each method leaves the sizes of the span, its queue and the outlet right."""

    def __init__(self, outlet: Outlet) -> None:
        self.forwarded: History | None = None
        self.arrived: History | None = None
        self.repeater: Repeater | None = None  # in their place, if the run is of log records
        self._outlet = outlet
        self._draft: Draft | None = None  # between `prepare` and `finish`

    def memory(self) -> i64:
        if self.repeater is not None:
            return self.repeater.sent.digests.memory()
        forwarded, arrived = self.forwarded, self.arrived
        return (forwarded.memory if forwarded else i64(0)) + (arrived.memory if arrived else i64(0))

    def forget(self) -> None:
        self.forwarded = self.arrived = self.repeater = None

    def price(self, item: Item, limits: Limits) -> None:
        """A span has arrived. With no references to wait for, its values are capped now."""
        if limits.is_once and limits.limits_bytes:
            self.arrived = self.arrived or History()
            draft = self._shorten(item, limits, self.arrived)
            if draft is not None and draft.folding is not None and item.id:
                draft.folding.remember()
        elif not limits.is_once and item.weight > limits.value_bytes:
            self._shorten(item, limits, None)

    def cut(self, item: Item, limits: Limits, longest: i64) -> None:
        item.longest_value = longest
        if item.size > longest:
            self._shorten(item, limits, self._history(limits))

    def prepare(self, item: Item, limits: Limits) -> bool:
        """Before it leaves. False if it has turned out heavier, and must be decided on again."""
        if item.origin.is_of_records:
            return True
        size = item.size
        # A span may also have been priced under other settings, before a restart.
        if limits.is_once or item.saving or (item.was_held() and item.weight > limits.value_bytes):
            self._draft = self._shorten(item, limits, self._history(limits))
        if limits.limits_bytes and item.size > size:
            self._draft = None
            return False
        return True

    def finish(self, item: Item, limits: Limits, context: dict[str, str | int]) -> bool:
        """What was prepared is leaving. False for a log record that a reference has absorbed."""
        if item.origin.is_of_records:
            self.repeater = (self.repeater or Repeater(self._outlet)) if limits.is_once else None
            return self.repeater is None or not self.repeater.absorbs(item, context)
        draft, self._draft = self._draft, None
        if draft is None or draft.folding is None:
            return True
        if item.id and not (item.longest_value and item.cut_values):
            draft.folding.remember()
        if draft.folding.apply(draft.span, _mark_keys(item)):
            self._outlet.editor.close(item, draft.span)
            item.forget_trimmed_events()
            item.is_folded = True
        return True

    def _history(self, limits: Limits) -> History | None:
        self.forwarded = (self.forwarded or History()) if limits.is_once else None
        return self.forwarded

    def _shorten(self, item: Item, limits: Limits, history: History | None) -> Draft | None:
        outlet, cuts = self._outlet, item.longest_value != 0 or item.weight > limits.value_bytes
        is_worth_opening = cuts or item.saving != 0 or item.weight >= _LEAST_SPAN_BYTES
        if item.has(kind.RECEIPT | kind.STAND_IN) or not is_worth_opening:
            return None
        span = outlet.editor.open(item)
        if span is None:
            return None
        size, folding = item.size, None
        if history is not None:
            folding = Folding(history, outlet.keys(), item.trace_id, item.id, item.origin.route)
            # What a turn or a run answered is why people open it.
            folding.plan(span, item.has(kind.BILLED) or item.parent == 0, limits.value_bytes)
        if cuts:
            self._cut(item, span, limits)
        if folding is not None and limits.limits_bytes:
            _note_savings(item, folding.savings(len(_mark_keys(item))))
        elif item.saving:
            _note_savings(item, {})
        if item.queue is not None:
            item.queue.size += item.size - size
        return Draft(span, folding)

    def _cut(self, item: Item, span: Node, limits: Limits) -> None:
        outlet, weight = self._outlet, item.weight
        longest = item.longest_value or NO_LIMIT
        cutter = Cutter(outlet.keys(), longest, limits.value_bytes, item.cut_values != 0)
        cutter.cut(span)
        if not cutter.saved:
            return
        if item.stored_in:
            outlet.stale.append((item.stored_in, item.stored_at, weight))
        outlet.editor.close(item, span)
        item.forget_trimmed_events()
        outlet.held_bytes += item.weight - weight if item.is_held else i64(0)
        item.cut_values += cutter.values
        item.cut_bytes += cutter.removed
        item.size -= cutter.saved
        for events in item.events if cutter.saved_by_event else []:
            events.size -= _sum(cutter.saved_by_event, events.first, events.stop)


def _note_savings(item: Item, savings: dict[int, int]) -> None:
    """In place of those that were expected before."""
    total: i64 = savings.get(IN_SPAN, 0)
    number: i64 = 0
    for events in item.events:
        saving = _sum(savings, number, number + events.count()) if len(savings) > 1 else i64(0)
        number += events.count()
        if events.count():
            events.size -= saving - events.saving
        else:  # Its size, less its saving, has been taken off already.
            item.saving -= events.saving
        events.saving = saving
        total += saving
    item.size -= total - item.saving
    item.saving = total


def _sum(by_event: dict[int, int], first: i64, stop: i64) -> i64:
    return sum([by_event.get(number, 0) for number in range(first, stop)])


def _mark_keys(item: Item) -> list[str]:
    return _LANGFUSE_MARK_KEYS if item.origin.scope_name == marks.LANGFUSE_SCOPE else _MARK_KEYS
