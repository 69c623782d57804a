"""What a run has lost for one reason since its last receipt."""

from collections import Counter
from typing import Final, final

import msgspec
from librt.vecs import vec
from mypy_extensions import i64

from gapline.budget.item import Events, Item, Name, Origin, Unit
from gapline.budget.receipt import Reason
from gapline.conventions import kind
from gapline.fingerprints import fingerprint_of
from gapline.hashtable import ABSENT, HashTable

NAMES_COUNTED: Final = 256
NAMES_LISTED: Final = 16
LONGEST_LISTED: Final = 120
# Tempo cuts attribute values at 2,048 bytes, and a cut list would no longer be JSON.
LIST_BYTES: Final = 2000
CALLS_RECOGNISED: Final = 4096


@final
class Tally:
    def __init__(self, reason: Reason, origin: Origin, after_ordinal: i64) -> None:
        self.reason = reason
        self.origin = origin
        self.after_ordinal = after_ordinal
        self.gap_position: i64 = 0  # of the earliest omitted span that is not a fragment
        self.has_unknown_usage = False
        self.may_hide_errors = False
        self.knows_steps = True  # not if it was begun by a release that did not count them
        self.start: i64 = 0
        self.end: i64 = 0
        self.fragments: i64 = 0
        self.others: i64 = 0
        self.steps: i64 = 0
        self.errors: i64 = 0
        self.cut_values: i64 = 0
        self.cut_bytes: i64 = 0
        self.ancestors: i64 = 0
        self.renewals: i64 = 0

        self.names: list[Name] = []
        self.name_counts = HashTable(2)
        self.call_ids: list[str] = []
        self.call_id_bytes: i64 = 2
        self.more_call_ids: i64 = 0
        self.unnamed_calls: i64 = 0
        self.calls = HashTable(1)

    def prefetch(self, items: list[Item]) -> None:
        """They are about to arrive, and may well be omitted."""
        if self.calls.is_large():
            keys = vec[i64]([fingerprint_of(item.call_id) for item in items if len(item.call_id)])
            self.calls.prefetch(keys)

    def add_span(self, item: Item) -> None:
        """Count a span with the events that it still has."""
        self.cover(item.start)
        self.cover(item.end)
        if item.has(kind.STAND_IN):  # An earlier stage has counted the span that it stands for.
            return
        self._add(item, 1 + item.folded)
        self.errors += 1 if _shows_error(item, None) else 0
        self.has_unknown_usage |= item.has(kind.USAGE) and item.has(kind.UNRECOGNISED)
        for events in item.events:
            if events.count():
                self._add(events, events.count() + events.folded)

    def add_events(self, item: Item, events: Events, count: i64) -> None:
        # An event's own time may be unset or far off; a receipt must not widen the trace.
        self.cover(min(max(events.start, item.start), item.end))
        self.cover(min(max(events.end, item.start), item.end))
        self._add(events, count + events.folded)
        # The span stays, and no longer looks like an error.
        self.errors += 1 if events.has(kind.ERROR) and not _shows_error(item, events) else 0

    def cover(self, time: i64) -> None:
        """Widen the receipt's time range. Zero means that a time was never set."""
        if time > 0:
            self.start = min(self.start, time) if self.start else time
            self.end = max(self.end, time)

    def count_name(self, name: Name, count: i64) -> None:
        row = self.name_counts.find(name.key)
        if row == ABSENT:
            if len(self.names) == NAMES_COUNTED:
                self._forget_rare_names()
            row = self.name_counts.add(name.key)
            self.names.append(name)
        self.name_counts.increase(row, 1, count)

    def listed_names(self) -> dict[str, int]:
        listed: Counter[str] = Counter()
        for name, count in self._commonest(NAMES_LISTED):
            listed[name.text.decode(errors="replace")[:LONGEST_LISTED]] += count
        while len(msgspec.json.encode(listed)) > LIST_BYTES:
            listed.popitem()
        return dict(listed)

    def _add(self, unit: Unit, count: i64) -> None:
        if unit.has(kind.FRAGMENT):
            self.fragments += count
        else:
            self.others += count
        if unit.has(kind.STEP | kind.BILLED):
            self.steps += count
        self.count_name(unit.name, count)
        if len(unit.call_id):
            self._add_call(unit.call_id)
        elif unit.has(kind.CALL):
            self.unnamed_calls += count
        self.may_hide_errors |= unit.has(kind.HIDES_ERRORS)

    def _add_call(self, call_id: bytes) -> None:
        key = fingerprint_of(call_id)
        known = self.calls.size
        if self.calls.find_or_add(key) < known:
            return
        if known == CALLS_RECOGNISED:
            self.calls = HashTable(1)
            self.calls.add(key)
        if not self.more_call_ids:
            text = call_id.decode(errors="replace")
            self.call_id_bytes += len(msgspec.json.encode(text)) + 1
            if self.call_id_bytes <= LIST_BYTES:
                self.call_ids.append(text)
                return
        self.more_call_ids += 1

    def _commonest(self, most: int) -> list[tuple[Name, int]]:
        counts = {name: self.name_counts.get(row, 1) for row, name in enumerate(self.names)}
        return Counter(counts).most_common(most)

    def _forget_rare_names(self) -> None:
        common = self._commonest(NAMES_COUNTED // 2)
        self.names, self.name_counts = [], HashTable(2)
        for name, count in common:
            self.count_name(name, count)


def _shows_error(item: Item, without: Events | None) -> bool:
    if not item.has(kind.ERROR_BY_EVENTS):
        return item.has(kind.ERROR)
    return any(
        each is not without and each.has(kind.ERROR) and each.count() for each in item.events
    )
