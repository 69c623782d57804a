"""Ranks, from the first to give way to the last, and how each arrival gets its own."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline.budget.item import Events, Item, Name, Unit
from gapline.conventions import kind
from gapline.hashtable import ABSENT, HashTable

FRAGMENT: Final = 0
DETAIL: Final = 1
NOVEL_DETAIL: Final = 2
STEP_OUTPUT: Final = 3  # an event with a step's answer: the last detail to go
STEP: Final = 4
ERROR: Final = 5
NOVEL_STEP: Final = 6
NOVEL_ERROR: Final = 7
KEEP: Final = 8
RANKS: Final = 9

_NOVEL_AT_FIRST: Final = 2  # so many of a name are novel
_LARGEST_LEAD: Final = 16
_SLOWER: Final = 10
_MOST_NAMES: Final = 1024  # a run with more has ids in its names, and those are no news

_SEEN: Final = 1
_LONGEST: Final = 2


@final
@mypyc_attr(acyclic=True)
class Ranker:
    """Remembers what one run has shown so far, which decides what is novel."""

    def __init__(self) -> None:
        self.names: Final = HashTable(3)
        self.repeating: Name | None = None  # the name that most of its latest spans have
        self.lead: i64 = 0
        self._last_row: i64 = ABSENT

    def rank(self, item: Item) -> None:
        is_novel = self._count(item, 1) > 0
        if not is_novel:
            self._note_repeat(item.name)
        is_slow = self._is_far_slower(item)
        item.rank = _rank(item, is_novel or is_slow)
        if item.has(kind.OUTPUT):  # a log record with a turn's answer
            item.rank = max(item.rank, STEP_OUTPUT)
        if item.events:
            self._rank_events(item)

    def _note_repeat(self, name: Name) -> None:
        """A running vote, with a lead so small that it soon follows a change."""
        if self.lead == 0:
            self.repeating = name
        is_same = self.repeating is not None and self.repeating.key == name.key
        self.lead = min(self.lead + 1, _LARGEST_LEAD) if is_same else self.lead - 1

    def _rank_events(self, item: Item) -> None:
        ranked: list[Events] = []
        for events in item.events:
            novel = i64(0) if events.has(kind.FRAGMENT) else self._count(events, events.count())
            if 0 < novel < events.count():
                ranked.append(events.split_off(novel))
                ranked[-1].rank = _rank(events, True)
                novel = 0
            events.rank = _rank(events, novel > 0)
            if events.has(kind.OUTPUT) and item.has(kind.STEP):
                events.rank = max(events.rank, STEP_OUTPUT)
            ranked.append(events)
        item.events = ranked
        # A span takes its events with it, so it must not go before any of them.
        for events in ranked:
            if item.has(kind.FRAGMENT):
                events.rank = FRAGMENT
            else:
                item.rank = max(item.rank, events.rank)

    def _count(self, unit: Unit, count: i64) -> i64:
        """Note that so many more have been seen. Gives how many of them are among the first."""
        key = ~(unit.name.key ^ unit.error_type) if unit.has(kind.ERROR) else unit.name.key
        row = self._row_of(key)
        if row == ABSENT:
            # Errors get room of their own, so that no flood of names can hide the first of them.
            if self.names.size >= (2 * _MOST_NAMES if unit.has(kind.ERROR) else _MOST_NAMES):
                return 0
            row = self.names.add(key)
        before = self.names.increase(row, _SEEN, count) - count
        return max(0, min(count, _NOVEL_AT_FIRST - before))

    def _is_far_slower(self, item: Item) -> bool:
        row = self._row_of(item.name.key)
        if row == ABSENT or not 0 < item.start < item.end:
            return False
        duration, longest = item.end - item.start, self.names.get(row, _LONGEST)
        self.names.put(row, _LONGEST, max(duration, longest))
        return duration // _SLOWER >= longest

    def _row_of(self, key: i64) -> i64:
        if not self.names.has_at(self._last_row, key):
            self._last_row = self.names.find(key)
        return self._last_row


def _rank(unit: Unit, is_novel: bool) -> i64:
    if unit.has(kind.KEEP):
        return KEEP
    if unit.has(kind.ERROR):
        return NOVEL_ERROR if is_novel else ERROR
    if unit.has(kind.STEP | kind.USAGE):
        return NOVEL_STEP if is_novel else STEP
    if unit.has(kind.FRAGMENT):
        return FRAGMENT
    return NOVEL_DETAIL if is_novel else DETAIL


def lesser_slots(item: Item, is_awaited: bool) -> i64:
    """The slots that it would spend on fragments and detail. An awaited parent's own is free."""
    slots: i64 = 1 if item.rank < STEP and not is_awaited else 0
    for events in item.events:
        if events.rank < STEP:
            slots += events.count()
    return slots
