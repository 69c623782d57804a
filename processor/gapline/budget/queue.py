"""A run's held spans: in arrival order for leaving, and rank by rank for giving way."""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapline.budget import rank
from gapline.budget.ending import Ending, is_part_of_ending
from gapline.budget.item import Events, Item, Unit
from gapline.budget.line import Line
from gapline.conventions import kind

CUT_ROUNDS: Final = 3


@final
class Queue:
    """A protected unit steps out of line when its turn comes, and is put back if it loses that
    protection. So nothing is searched twice, however long the queue."""

    def __init__(self) -> None:
        self.ending: Final = Ending()
        self.length: i64 = 0
        self.slots: i64 = 0
        self.size: i64 = 0
        self._spans: Final = Line()
        self._ranks: Final = vec[Line]([Line() for _ in range(rank.RANKS)])
        self._ranks_in_line: i64 = 0  # a bit for each rank whose line may have someone in it
        self._uncut: Final[list[Line]] = []  # for each round, from the first cut on
        self._numbered: i64 = 0

    def add(self, item: Item) -> None:
        item.queue = self
        self.length += 1
        self.slots += item.slots
        self.size += item.size
        if item.events:
            self._add_events(item)
        self._number(item)
        self._spans.add(item)
        if not item.has(kind.RECEIPT):
            self._line_up(item)
            for line in self._uncut:
                line.add(item)

    def remove(self, item: Item) -> None:
        self.length -= 1
        self.slots -= item.slots
        self.size -= item.size
        item.is_held, item.queue = False, None
        for events in item.events:
            events.is_held, events.span = False, None
        if item.seats:
            self.ending.remove(item)
        # A line that still pointed at the span would keep its payload in memory.
        self._ranks[item.rank].first()
        for line in self._uncut:
            line.first()

    def trim(self, item: Item, events: Events, count: i64) -> None:
        """Take out the oldest of some held events."""
        events.first += count
        item.slots -= count
        self.slots -= count
        if not events.count():
            events.is_held, events.span = False, None
            item.size -= events.size
            self.size -= events.size

    def head(self) -> Item | None:
        return cast(Item | None, self._spans.first())

    def spans(self) -> list[Item]:
        return [cast(Item, unit) for unit in self._spans.held()]

    def lowest(self, has_steps: bool) -> Unit | None:
        """The next to give way, if any can."""
        for number in range(i64(rank.RANKS)):
            # With no steps to make room for, fragments come last among the lesser ranks.
            is_shifted = not has_steps and number < rank.STEP
            of_rank = (number + 1) % rank.STEP if is_shifted else number
            if self._ranks_in_line >> of_rank & 1 and (unit := self.oldest(of_rank)) is not None:
                return unit
        return None

    def oldest(self, of_rank: i64) -> Unit | None:
        line = self._ranks[of_rank]
        while True:
            unit = line.first()
            if unit is None:
                self._ranks_in_line &= ~(1 << of_rank)
                return None
            if not is_protected(unit):
                return unit
            line.drop_first()
            unit.is_in_line = False
            if isinstance(unit, Item) and unit.lineage is not None:
                unit.lineage.watch(unit)

    def oldest_outside_ending(self) -> Item | None:
        for unit in self._spans.held():
            if isinstance(unit, Item) and not unit.seats and not unit.has(kind.RECEIPT):
                return unit
        return None

    def next_to_cut(self, round: i64) -> Item | None:
        """Each span outside the ending once in each round, the oldest first."""
        while len(self._uncut) < CUT_ROUNDS:
            self._uncut.append(Line())
            for span in self.spans():
                if not span.has(kind.RECEIPT):
                    self._uncut[-1].add(span)
        while True:
            item = cast(Item | None, self._uncut[round].first())
            if item is None:
                return None
            self._uncut[round].drop_first()
            if not item.seats:
                return item
            item.spared_cuts |= 1 << round

    def put_back(self, unit: Unit | None) -> None:
        if unit is not None and unit.is_held and not unit.is_in_line:
            self._line_for(unit).put_back(unit)

    def take_back(self, item: Item) -> None:
        """A span has lost a seat in the ending."""
        if item.events:
            self.put_back(item.output)
            self.put_back(item.exception)
        if not item.seats:
            self.put_back(item)
            for number in range(i64(CUT_ROUNDS if item.spared_cuts else 0)):
                if item.spared_cuts >> number & 1:
                    self._uncut[number].put_back(item)
            item.spared_cuts = 0

    def ending_slots(self) -> i64:
        """What the ending needs for itself. Ancestors do not count: they may pass any limit."""
        slots: i64 = 0
        for item in self.ending.spans():
            slots += 0 if _is_ancestor(item) else 1
            for events in item.events:
                slots += events.count() if is_part_of_ending(item, events) else i64(0)
        return slots

    def _add_events(self, item: Item) -> None:
        for events in item.events:
            item.output = events if events.has(kind.OUTPUT) else item.output
            item.exception = events if events.has(kind.ERROR) else item.exception
        for events in item.events:
            if events.count() and events is not item.output:
                self._hold_events(item, events)
        if item.output is not None and item.output.count():  # the last of its rank to go
            self._hold_events(item, item.output)

    def _hold_events(self, item: Item, events: Events) -> None:
        events.span = item
        self._number(events)
        self._line_up(events)

    def _number(self, unit: Unit) -> None:
        self._numbered += 1
        unit.number, unit.is_held = self._numbered, True

    def _line_up(self, unit: Unit) -> None:
        self._line_for(unit).add(unit)

    def _line_for(self, unit: Unit) -> Line:
        """It must join that line."""
        unit.is_in_line = True
        self._ranks_in_line |= 1 << unit.rank
        return self._ranks[unit.rank]


def is_protected(unit: Unit) -> bool:
    if isinstance(unit, Item):
        return unit.seats != 0 or _is_ancestor(unit)
    span = cast(Events, unit).span
    return span is not None and span.seats != 0 and is_part_of_ending(span, unit)


def _is_ancestor(item: Item) -> bool:
    return item.lineage is not None and item.lineage.is_needed(item)
