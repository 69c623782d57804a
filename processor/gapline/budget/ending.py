"""Which of the held spans are the run's ending, and so never give way.

The ending has seats for the top span, the last step, the last error and the newest spans. SDKs and
Collectors reorder spans, so all but the first exist twice: by arrival, and by end time.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapline.budget.item import Item, Unit
from gapline.budget.limits import NEWEST_SPANS
from gapline.conventions import kind

# In the order in which they are given up, if a tiny budget cannot hold even the ending.
_NEWEST_BY_END: Final = 0
_NEWEST: Final = 1
_ERROR_BY_END: Final = 2
_STEP_BY_END: Final = 3
_ERROR: Final = 4
_STEP: Final = 5
_TOP: Final = 6
_SEATS: Final = 7

_BY_END: Final = 1 << _NEWEST_BY_END | 1 << _ERROR_BY_END | 1 << _STEP_BY_END
TOP: Final = 1 << _TOP
LAST_STEP: Final = 1 << _STEP | 1 << _STEP_BY_END
LAST_ERROR: Final = 1 << _ERROR | 1 << _ERROR_BY_END


@final
class _Seat:
    """A ring of spans, from the one that has the least claim to it."""

    def __init__(self, number: i64) -> None:
        self.bit: i64 = 1 << number
        self.count: i64 = 0
        self._is_by_end = _BY_END & self.bit != 0
        self._mask: i64 = 2 * NEWEST_SPANS - 1 if number <= _NEWEST else 1
        self._ring: Final = vec[Item | None]([None] * (self._mask + 1))
        self._first: i64 = 0

    def at(self, place: i64) -> Item:
        return cast(Item, self._ring[self._first + place & self._mask])

    def add(self, item: Item, most: i64) -> None:
        place = self.count
        while self._is_by_end and place > 0 and self.at(place - 1).end > item.end:
            self._put(place, self.at(place - 1))
            place -= 1
        self._put(place, item)
        self.count += 1
        item.seats |= self.bit
        while self.count > most:
            self.unseat_first()

    def unseat_first(self) -> None:
        item = self.at(0)
        self._put(0, None)
        self._first, self.count = self._first + 1 & self._mask, self.count - 1
        item.seats &= ~self.bit
        if item.queue is not None:
            item.queue.take_back(item)

    def remove(self, item: Item) -> None:
        place: i64 = 0
        while self.at(place) is not item:
            place += 1
        while place > 0:
            self._put(place, self.at(place - 1))
            place -= 1
        self._put(0, item)
        self.unseat_first()

    def _put(self, place: i64, item: Item | None) -> None:
        self._ring[self._first + place & self._mask] = item


@final
class Ending:
    """A span that loses a seat is handed back to its queue."""

    def __init__(self) -> None:
        self._seats: Final = vec[_Seat]([_Seat(number) for number in range(_SEATS)])

    def offer(self, item: Item, newest: i64) -> None:
        if item.has(kind.FRAGMENT | kind.RECEIPT | kind.STAND_IN):
            return
        seats = self._seats
        seats[_NEWEST].add(item, newest)
        seats[_NEWEST_BY_END].add(item, newest)
        if item.has(kind.STEP):
            seats[_STEP].add(item, 1)
            seats[_STEP_BY_END].add(item, 1)
        if item.has(kind.ERROR):
            seats[_ERROR].add(item, 1)
            seats[_ERROR_BY_END].add(item, 1)
        # A true root keeps the seat against spans that only have a remote parent.
        if item.is_top() and not (
            item.parent and seats[_TOP].count and not seats[_TOP].at(0).parent
        ):
            seats[_TOP].add(item, 1)

    def restore(self, item: Item, seats: i64) -> None:
        """Give a stored span its seats again. Call it in arrival order."""
        for seat in self._seats:
            if seats & seat.bit:
                seat.add(item, NEWEST_SPANS)

    def remove(self, item: Item) -> None:
        for seat in self._seats:
            if item.seats & seat.bit:
                seat.remove(item)

    def give_up_a_seat(self) -> bool:
        for seat in self._seats:
            if seat.count:
                seat.unseat_first()
                return True
        return False

    def spans(self) -> list[Item]:
        """Each once."""
        seated = [(seat, seat.at(place)) for seat in self._seats for place in range(seat.count)]
        return [item for seat, item in seated if item.seats & seat.bit - 1 == 0]


def is_part_of_ending(item: Item, unit: Unit) -> bool:
    """`unit` is the span or events of it. Some keep their output, the last error its cause."""
    if unit is item:
        return item.seats != 0
    if unit is item.output and item.seats & (LAST_STEP | TOP):
        return True
    return unit is item.exception and item.seats & LAST_ERROR != 0
