"""Carries out what the rules decide for one run, so that the accounts always add up.

Every span ends in `forward` or `omit`. Forwarding keeps parent links whole, and whatever is
omitted or trimmed goes on a tally for the next receipt.
"""

from collections.abc import Sequence
from itertools import compress, groupby
from operator import attrgetter

from gapline.budget.limits import Limits
from gapline.budget.lineage import Lineage, Lineages
from gapline.budget.receipt import Reason
from gapline.budget.run import Run
from gapline.budget.span import (
    ERROR,
    FRAGMENT,
    KEEP,
    MESSAGE,
    OTHER,
    RECEIPT,
    STAND_IN,
    TRIMMED_FRAGMENT,
    TRIMMED_OTHER,
    Bundle,
    Medium,
    Span,
    staying,
)
from gapline.budget.tally import Tally

_TRACE = attrgetter("trace_id")
_FIRST_TO_GO = FRAGMENT + OTHER + MESSAGE + ERROR + KEEP


class Ledger:
    """Lives for one call into the budget, and appends what leaves to `out`."""

    __slots__ = ("_omitted", "limits", "lineages", "medium", "name", "out", "run", "tops")

    def __init__(
        self, run: Run, limits: Limits, lineages: Lineages, medium: Medium, out: list[Span]
    ) -> None:
        self.run = run
        self.name = run.name
        self.limits = limits
        self.lineages = lineages
        self.medium = medium
        self.out = out
        self.tops: list[Span] = []  # arrivals with no parent, or a remote one
        self._omitted: dict[Reason, tuple[Tally, list[Span]]] = {}

    @property
    def room(self) -> int:
        return self.limits.slots - self.run.used

    def is_awaited(self, span: Span) -> bool:
        return span.id in self.lineages[span.trace_id].awaited

    def forward(self, span: Span, lineage: Lineage) -> None:
        """Send a span on, followed by a stand-in for each ancestor that was omitted."""
        run = self.run
        while True:
            if span.events:
                self.apply_trims(span)
            if span.cut_values:
                self._count_cuts(span)
            run.ordinal = span.ordinal = run.ordinal + 1
            run.sent_bytes += span.size
            run.used += span.slots
            if run.used > self.limits.slots:
                self._pass_ceiling(span)
            self.out.append(span)
            if not self.link(span, lineage):
                return
            span = self._stand_in(span.parent, lineage)

    def link(self, span: Span, lineage: Lineage) -> bool:
        """Note that a span has left. True if its parent needs a stand-in."""
        run, parent = self.run, span.parent
        lineage.note_sent(span.id)
        if (not run.anchor_is_top or not parent) and span.id and span.kind != RECEIPT:
            run.anchor_trace, run.anchor = span.trace_id, span.id
            run.anchor_is_top = not parent or span.remote_parent
        if not lineage.note_parent(parent):
            return False
        if span.remote_parent:
            lineage.note_remote(parent)
        return parent in lineage.omitted

    def link_bundle(self, bundle: Bundle, lineage: Lineage) -> None:
        """Only for a lineage with nothing omitted, where no parent can need a stand-in."""
        lineage.note_all_sent(bundle.ids)
        for parent in bundle.parents:
            lineage.note_parent(parent)

    def send_stand_in(self, span_id: bytes, lineage: Lineage) -> None:
        self.forward(self._stand_in(span_id, lineage), lineage)

    def omit(self, spans: Sequence[Span], reason: Reason) -> None:
        """Leave out spans with their events. One whose child has left gets a stand-in."""
        if not spans:
            return
        if reason not in self._omitted:
            self._omitted[reason] = self.tally(reason, spans[0]), []
        tally, omitted = self._omitted[reason]
        omitted += spans
        # Fragments go missing all along a run. The gap that a reader looks for begins here.
        if not tally.has_lost_a_span and any(span.kind != FRAGMENT for span in spans):
            tally.has_lost_a_span, tally.after_ordinal = True, self.run.ordinal
        for trace_id, of_trace in groupby(spans, _TRACE):
            lineage = self.lineages[trace_id]
            for span_id in lineage.remember(list(of_trace)):
                if span_id in lineage.omitted:  # unless it has just left as another's ancestor
                    self.send_stand_in(span_id, lineage)

    def refund(self, span: Span) -> None:
        """Give back what an admitted span was counted for, before omitting it after all."""
        self.run.fragments -= (span.kind + span.events).lower().count(FRAGMENT)
        if span.secured:
            self.run.used -= 1 + sum(map(str.isupper, span.events))

    def trim(self, span: Span, count: int, kinds: str = _FIRST_TO_GO) -> int:
        """Mark up to `count` events to go, kind by kind and oldest first. Gives how many."""
        before = span.slots
        for kind in kinds:
            going = min(count - (before - span.slots), span.events.count(kind))
            if going > 0:
                mark = TRIMMED_FRAGMENT if kind == FRAGMENT else TRIMMED_OTHER
                span.events = span.events.replace(kind, mark, going)
                span.slots -= going
                self.run.fragments -= going if kind == FRAGMENT else 0
        return before - span.slots

    def apply_trims(self, span: Span, reason: Reason = Reason.EVENT_LIMIT) -> None:
        """Take marked events out of the payload. This costs, so it waits until it must be done."""
        if TRIMMED_FRAGMENT not in span.events and TRIMMED_OTHER not in span.events:
            return
        detail = self.medium.trim(span)
        self.tally(reason, span).add_trimmed_events(span, detail)
        span.event_names = list(compress(span.event_names, staying(span)))
        span.events = span.events.replace(TRIMMED_FRAGMENT, "").replace(TRIMMED_OTHER, "")

    def tally(self, reason: Reason, span: Span) -> Tally:
        """The open tally for a reason. A new one takes its resource from `span`."""
        tallies = self.run.tallies
        if reason not in tallies:
            tallies[reason] = Tally(span.origin, self.run.ordinal)
        return tallies[reason]

    def tally_on(self, reason: Reason, span: Span) -> Tally:
        """The same, for a fact about a span that stays: the receipt's times cover its end."""
        tally = self.tally(reason, span)
        tally.cover([span.end])
        return tally

    def count_omitted(self) -> None:
        """Put omitted spans on their tallies, all at once because that is much cheaper."""
        for tally, spans in self._omitted.values():
            tally.cover([span.start for span in spans] + [span.end for span in spans])
            # An earlier stage has already counted the span that its stand-in stands for.
            counted = [span for span in spans if span.kind != STAND_IN]
            tally.add_spans(counted, self.medium.describe(counted))
        self._omitted.clear()

    def _stand_in(self, span_id: bytes, lineage: Lineage) -> Span:
        span = lineage.stand_in(span_id)
        span.size += self.medium.origin_size(span.origin)
        span.run_id = self.name
        return span

    def _count_cuts(self, span: Span) -> None:
        tally = self.tally_on(Reason.BYTE_LIMIT, span)
        tally.cut_values += span.cut_values
        tally.cut_bytes += span.cut_bytes

    def _pass_ceiling(self, span: Span) -> None:
        # The rules never promise more than the budget to spans that are not ancestors, so
        # whichever span crosses the line, ancestors are what pushed it over.
        run = self.run
        over = min(span.slots, -self.room)
        run.used -= over
        excused = min(over, run.excused)
        run.excused -= excused
        if over > excused:
            self.tally_on(Reason.EVENT_LIMIT, span).ancestors += over - excused
