"""What a run's receipts will say, and where in its trace they hang."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline.budget.item import NO_CONTEXT, Events, Item
from gapline.budget.receipt import Reason
from gapline.budget.tally import Tally
from gapline.budget.usage import Usage, UsageByModel, UsageLedger
from gapline.conventions import kind
from gapline.conventions.turns import ModelSpan

EVENT_LIMIT: Final = Reason.EVENT_LIMIT
BYTE_LIMIT: Final = Reason.BYTE_LIMIT
EXPORT_FAILED: Final = Reason.EXPORT_FAILED


@final
@mypyc_attr(acyclic=True)
class Accounts:
    def __init__(self) -> None:
        self.arrived: i64 = 0
        self.events_arrived: i64 = 0
        self.events_left: i64 = 0
        self.errors: i64 = 0
        self.ordinal: i64 = 0
        self.sequence: i64 = 0
        self.tallies: list[Tally] = []
        self.upstream_dropped: i64 = 0
        self.unresolved: i64 = 0
        self.has_turns = False
        self.has_losses = False
        self.context = NO_CONTEXT  # the session, user and environment that its spans name
        self.usage: UsageLedger | None = None
        self.failed_usage: UsageLedger | None = None  # of spans that left, and did not arrive

        # The span that receipts hang on: the top span, or until then the latest that has left.
        self.anchor_trace = b""
        self.anchor: i64 = 0
        self.anchor_is_top = False

    def note_arrival(self, item: Item) -> None:
        self.arrived += 1
        item.position = self.arrived
        self.upstream_dropped += item.dropped_events
        if item.has(kind.TURN):
            self.has_turns = True
        if not item.has(kind.RECEIPT | kind.STAND_IN):
            self.events_arrived += 1 + item.event_count
            self.errors += 1 if item.has(kind.ERROR) else 0
        self.note_context(item)

    def note_context(self, item: Item) -> None:
        if item.context is not NO_CONTEXT:
            self.context = self.context | item.context if self.context else item.context

    def note_departure(self, item: Item) -> None:
        if item.id and not item.has(kind.RECEIPT) and (not self.anchor_is_top or not item.parent):
            self.anchor_trace, self.anchor = item.trace_id, item.id
            self.anchor_is_top = item.is_top()
        if item.usage is not None:
            ledger = self.ledger(EVENT_LIMIT)
            ledger.add(item.usage, 0)
            # It may be a late span of a turn that a receipt has counted as omitted.
            if (
                item.usage.id
                and ledger.reported
                and not any(is_chosen(tally.reason) for tally in self.tallies)
            ):
                self.tally_about(EVENT_LIMIT, item)
        for tally in self.tallies:
            if 0 < item.position < tally.gap_position:
                tally.after_ordinal = item.ordinal
        if item.cut_values:
            self.note_cut(item, BYTE_LIMIT)
        if item.ordinal:
            item.has_gaps = self.has_losses and item.is_top()
            self.events_left += i64(0) if item.has(kind.RECEIPT | kind.STAND_IN) else item.slots

    def note_cut(self, item: Item, reason: Reason) -> None:
        tally = self.tally_about(reason, item)
        tally.cut_values += item.cut_values
        tally.cut_bytes += item.cut_bytes
        self.has_losses = True

    def note_omission(self, item: Item, reason: Reason) -> None:
        tally = self.tally(reason, item)
        tally.add_span(item)
        self.has_losses = True
        # Fragments go missing all along a run. The gap that a reader looks for begins here.
        position = max(item.position, i64(1))  # A span whose export failed is read anew, with none.
        if not item.has(kind.FRAGMENT) and not 0 < tally.gap_position <= position:
            tally.gap_position, tally.after_ordinal = position, self.ordinal
        if item.usage is not None:
            self.ledger(reason).add(item.usage, _number(reason))

    def note_trim(self, item: Item, events: Events, count: i64, reason: Reason) -> None:
        self.tally(reason, item).add_events(item, events, count)
        self.has_losses = True

    def tally(self, reason: Reason, item: Item) -> Tally:
        """The open tally for a reason. A new one takes its resource from `item`."""
        for tally in self.tallies:
            if tally.reason is reason:
                return tally
        self.tallies.append(Tally(reason, item.origin, self.ordinal))
        return self.tallies[-1]

    def tally_about(self, reason: Reason, item: Item) -> Tally:
        """The same, for a fact about a span that stays: the receipt's times cover its end."""
        tally = self.tally(reason, item)
        tally.cover(item.end)
        return tally

    def add_missed_usage(self, reason: Reason, usage: Usage) -> None:
        """Of spans that are not remembered one by one."""
        for level in range(_number(reason)):
            forgotten = self.ledger(reason).forgotten.setdefault(level, UsageByModel())
            forgotten.of(usage.model, usage.provider).merge(usage, 1)

    def usage_so_far(self, held: list[ModelSpan]) -> Usage:
        """Of all that has arrived since the run last finished."""
        total = Usage(b"", b"")
        for usage in (self.usage or UsageLedger()).total(0, held).models.values():
            total.merge(usage, 1)
        return total

    def take_missed_usage(self, reason: Reason, held: list[ModelSpan]) -> list[Usage]:
        """A turn's spans may go for both of a ledger's reasons, and change what either has cost.
        So this includes the other's, unless a receipt of its own is to come."""
        to_come = [tally.reason for tally in self.tallies if tally.reason is not reason]
        numbers = [
            _number(each)
            for each in Reason
            if is_chosen(each) == is_chosen(reason) and each not in to_come
        ]
        return self.ledger(reason).take(numbers, held if is_chosen(reason) else [])

    def ledger(self, reason: Reason) -> UsageLedger:
        if is_chosen(reason):
            self.usage = self.usage or UsageLedger()
            return self.usage
        self.failed_usage = self.failed_usage or UsageLedger()
        return self.failed_usage


def is_chosen(reason: Reason) -> bool:
    """Whether the budget chose to omit, as opposed to a delivery having failed."""
    return reason is EVENT_LIMIT or reason is BYTE_LIMIT


def _number(reason: Reason) -> i64:
    """Within its ledger."""
    return 1 if reason is EVENT_LIMIT or reason is EXPORT_FAILED else 2
