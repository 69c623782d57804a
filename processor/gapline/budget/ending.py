"""The reserve: which of a run's newest events stay held, and what leaves when it settles.

Held spans wait in arrival order. While they need more slots than the run has left, they give way:
fragments first, then each span's events beyond a few, then the oldest spans. A span pushed out is
forwarded if the trace needs it or it has priority, and omitted otherwise.
"""

from gapline.budget import sizing
from gapline.budget.admission import may_leave_now
from gapline.budget.ledger import Ledger
from gapline.budget.limits import Limits
from gapline.budget.receipt import Reason
from gapline.budget.run import Run
from gapline.budget.span import ERROR, FRAGMENT, KEEP, Span

EVENTS_SPARED = 4


def fit(ledger: Ledger, *, squeeze: bool = False) -> None:
    """Bring the held spans within what is left, and let go of those that need not wait.

    With `squeeze`, only the newest third of the reserve stays held.
    """
    run = ledger.run
    if _excess(ledger) > 0 and run.settled_early:
        _renew(ledger)
    thin(ledger, _excess(ledger, squeeze))
    _push_out_oldest(ledger, squeeze)
    for span in run.held:
        if span.events:
            ledger.apply_trims(span)
    run.held_bytes = sum([span.size for span in run.held])
    sizing.fit(ledger)

    released = 0
    for span in run.held:
        if not may_leave_now(ledger, span):
            break
        ledger.forward(span, ledger.lineages[span.trace_id])
        run.held_bytes -= span.size
        released += 1
    del run.held[:released]


def can_squeeze(run: Run, limits: Limits) -> bool:
    """Only a run that is over its budget already, whose older held spans would go anyway."""
    tally = run.tallies.get(Reason.EVENT_LIMIT)
    is_over = run.renewals > 0 or (tally is not None and tally.has_lost_a_span)
    return is_over and run.held_slots > limits.floor > 0


def floor_left(ledger: Ledger) -> int:
    return max(0, ledger.limits.floor - ledger.run.floor_used)


def priority_left(ledger: Ledger) -> int:
    return max(0, ledger.limits.priority - ledger.run.priority_used)


def thin(ledger: Ledger, excess: int) -> None:
    """Free up to `excess` slots without losing any span that is not a fragment."""
    if excess <= 0:
        return
    run = ledger.run
    target = run.held_slots - excess
    if run.fragments:
        _drop_fragments(ledger, target)
    for span in run.held:
        if span.slots > EVENTS_SPARED:
            if run.held_slots <= target:
                break
            competing = span.slots - (not span.secured)
            spare = competing - max(EVENTS_SPARED, _priority_events(ledger, span))
            run.held_slots -= ledger.trim(span, min(spare, run.held_slots - target))


def _excess(ledger: Ledger, squeeze: bool = False) -> int:
    room = min(ledger.room, ledger.limits.floor) if squeeze else ledger.room
    return ledger.run.held_slots - max(room, floor_left(ledger))


def _renew(ledger: Ledger) -> None:
    run, limits = ledger.run, ledger.limits
    run.settled_early = False
    if limits.reserve > max(0, ledger.room) and run.renewals < limits.renewals:
        run.used = limits.first_come
        run.priority_used = run.floor_used = 0
        run.renewals += 1
        ledger.tally_on(Reason.EVENT_LIMIT, run.held[0]).renewals += 1


def _drop_fragments(ledger: Ledger, target: int) -> None:
    run = ledger.run
    staying, going = [], []
    for span in run.held:
        if (span.kind == FRAGMENT or FRAGMENT in span.events) and run.held_slots > target:
            run.held_slots -= ledger.trim(span, run.held_slots - target, FRAGMENT)
            is_loose = span.kind == FRAGMENT and not span.secured and not ledger.is_awaited(span)
            if is_loose and run.held_slots > target:
                run.held_slots -= span.slots
                ledger.refund(span)
                going.append(span)
                continue
        staying.append(span)
    run.held[:] = staying
    ledger.omit(going, Reason.EVENT_LIMIT)


def _push_out_oldest(ledger: Ledger, squeeze: bool) -> None:
    """No fragment is left to refund here: they all gave way before any span did."""
    run, lineages = ledger.run, ledger.lineages
    excess, pushed = _excess(ledger, squeeze), 0
    going: list[Span] = []
    for span in run.held:
        if excess <= 0:
            break
        if span.slots > excess and span.slots - excess > _priority_events(ledger, span):
            run.held_slots -= ledger.trim(span, excess)  # It can stay, with fewer events.
            break
        pushed += 1
        run.held_slots -= span.slots
        needed = span.secured or span.id in lineages[span.trace_id].awaited
        if needed or span.kind in (ERROR, KEEP) or not span.parent:
            ledger.omit(going, Reason.EVENT_LIMIT)  # first, since its parent may be among them
            going = []
            _forward_if_able(ledger, span, needed)
            excess = _excess(ledger, squeeze)
        else:
            going.append(span)
            excess -= span.slots
    ledger.omit(going, Reason.EVENT_LIMIT)
    del run.held[:pushed]


def _forward_if_able(ledger: Ledger, span: Span, needed: bool) -> None:
    """Forward a span with its priority events alone, if it is needed or the share allows."""
    run, lineage, parent = ledger.run, ledger.lineages[span.trace_id], span.parent
    new_parent = bool(parent) and parent not in lineage.sent and parent not in lineage.awaited
    share, wanted = priority_left(ledger), _priority_events(ledger, span)
    is_spare_root = not parent and run.anchor_is_top and span.kind not in (ERROR, KEEP)
    if not needed and (is_spare_root or share < 1 + min(1, wanted)):
        ledger.omit([span], Reason.EVENT_LIMIT)
        return
    events = min(wanted, share - (not needed))
    run.priority_used += events + (0 if needed else 1 + new_parent)
    ledger.trim(span, span.slots - (not span.secured) - events)
    sizing.forward_out_of_turn(ledger, span)


def _priority_events(ledger: Ledger, span: Span) -> int:
    exceptions = min(span.events.count(ERROR), EVENTS_SPARED)
    return exceptions + min(span.events.count(KEEP), priority_left(ledger))
