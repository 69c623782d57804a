"""The `bytes` ceiling: shorten values first, and omit spans only if that is not enough.

The first half of a run's bytes leaves whole. Later spans are held, and stay whole if the run ends
within its ceiling. If not, the oldest are shortened, so that the ending is the last to be cut.
"""

from gapline.budget.ledger import Ledger
from gapline.budget.limits import ByteLimits
from gapline.budget.lineage import Lineage
from gapline.budget.receipt import Reason
from gapline.budget.span import ERROR, KEEP, RECEIPT, Span

SHORT_VALUE_BYTES = 256


def fit(ledger: Ledger, *, leave_room: bool = False) -> None:
    """Bring the held spans within the ceiling. `leave_room` if the run may yet go on."""
    run, limits = ledger.run, ledger.limits.bytes
    if limits is None:
        return
    ceiling = limits.ceiling
    if leave_room:
        ceiling -= min(limits.ending, max(0, ceiling - run.sent_bytes)) // 2

    def is_over() -> bool:
        return run.sent_bytes + run.held_bytes > ceiling

    newer_bytes = run.held_bytes
    for span in run.held:
        if not is_over():
            return
        newer_bytes -= span.size
        if newer_bytes >= limits.ending:
            run.held_bytes -= _shorten(ledger, span)
        elif span.size > limits.ending:
            run.held_bytes -= _cut_to_size(ledger, span, limits.ending // 2)

    pushed = 0
    for span in run.held:
        if is_over():
            run.held_bytes -= _shorten(ledger, span)
        if not is_over():
            break
        pushed += 1
        run.held_bytes -= span.size
        run.held_slots -= span.slots
        _push_out(ledger, span, limits)
    del run.held[:pushed]


def forward_out_of_turn(ledger: Ledger, span: Span, lineage: Lineage) -> None:
    """Forward a span that has its slots, as far as the bytes allow."""
    run, limits = ledger.run, ledger.limits.bytes
    if limits is not None and span.kind != RECEIPT:
        ledger.apply_trims(span)
        if run.sent_bytes + span.size > limits.ceiling - limits.ending:
            _shorten(ledger, span)
        if run.sent_bytes + span.size > limits.ceiling - limits.ending // 2:
            _omit(ledger, span)
            return
    ledger.forward(span, lineage)


def _push_out(ledger: Ledger, span: Span, limits: ByteLimits) -> None:
    lineage = ledger.lineages[span.trace_id]
    has_room = ledger.run.sent_bytes + span.size <= limits.ceiling - limits.ending
    has_priority = span.kind in (ERROR, KEEP, RECEIPT) or span.id in lineage.awaited
    if has_priority or (has_room and not span.slots):
        forward_out_of_turn(ledger, span, lineage)
    else:
        _omit(ledger, span)


def _omit(ledger: Ledger, span: Span) -> None:
    ledger.refund(span)
    ledger.omit([span], Reason.BYTE_LIMIT)


def _shorten(ledger: Ledger, span: Span) -> int:
    """Cut every long value, and give the bytes saved."""
    before = span.size
    if not span.shortened and span.kind != RECEIPT:
        span.shortened = True
        ledger.medium.cut(span, SHORT_VALUE_BYTES)
    return before - span.size


def _cut_to_size(ledger: Ledger, span: Span, size: int) -> int:
    """Cut no more than it takes: this span is part of the ending."""
    before, longest = span.size, size
    while span.size > size and longest > SHORT_VALUE_BYTES and span.kind != RECEIPT:
        longest = max(longest // 2, SHORT_VALUE_BYTES)
        ledger.medium.cut(span, longest)
    return before - span.size
