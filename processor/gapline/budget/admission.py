"""First come, first kept: the fragment limit, and the slots before the reserve."""

from collections.abc import Iterable

from gapline.budget import sizing
from gapline.budget.ledger import Ledger
from gapline.budget.lineage import Lineage
from gapline.budget.receipt import Reason
from gapline.budget.span import FRAGMENT, RECEIPT, TRIMMED, TRIMMED_FRAGMENT, Bundle, Span


def admit(ledger: Ledger, spans: Iterable[Span], lineage: Lineage) -> None:
    """Forward, hold or omit each of one trace's spans. `ending.fit` must follow."""
    run, limits = ledger.run, ledger.limits
    held, first_come, byte_limits = run.held, limits.first_come, limits.bytes
    # Each awaited parent will need a slot. With no reserve there is nowhere to hold spans back
    # for them, and turning spans away for parents that may never come would be a needless loss.
    awaited = lineage.awaited if limits.reserve else {}

    for span in spans:
        if not span.parent or span.remote_parent:
            ledger.tops.append(span)
        if type(span) is Bundle:
            # Even if each of its parents were awaited at once, each span would leave at once.
            free = first_come - run.used - len(awaited) - len(span.parents)
            is_small = not byte_limits or sizing.has_room_at_once(ledger, span, byte_limits)
            if run.held_slots:
                held += span.unpack()
                run.held_slots += span.slots
            elif span.slots <= free and is_small and not held and not lineage.omitted:
                ledger.link_bundle(span, lineage)
                run.ordinal += span.slots - 1
                ledger.forward(span, lineage)
            else:
                admit(ledger, span.unpack(), lineage)
            continue
        if span.dropped_events:
            run.upstream_dropped += span.dropped_events
        if span.marked_upstream:
            run.is_downstream = True
        if span.kind == RECEIPT:  # It takes the slot and the bytes set aside for receipts.
            span.slots, span.size, span.secured, span.events = 0, 0, True, span.events.upper()
        elif (span.events or span.kind == FRAGMENT) and not _within_fragments(ledger, span):
            ledger.omit([span], Reason.EVENT_LIMIT)
            continue

        if not run.held_slots:
            free = first_come - run.used - len(awaited)
            if span.slots <= free and not held and not byte_limits:
                ledger.forward(span, lineage)
                continue
            _secure(ledger, span, free + (span.id in awaited))
            if not held and may_leave_now(ledger, span):
                ledger.forward(span, lineage)
                continue
        held.append(span)
        run.held_slots += span.slots


def pass_exempt(ledger: Ledger, spans: Iterable[Span], lineage: Lineage) -> None:
    """Exempt spans leave untouched, but they are still parents and children."""
    for span in spans:
        if type(span) is Bundle:
            if lineage.omitted:
                pass_exempt(ledger, span.unpack(), lineage)
                continue
            ledger.link_bundle(span, lineage)
        if not span.parent or span.remote_parent:
            ledger.tops.append(span)
        ledger.out.append(span)
        if ledger.link(span, lineage):
            ledger.send_stand_in(span.parent, lineage)


def may_leave_now(ledger: Ledger, span: Span) -> bool:
    """Whether nothing that arrives later could change this span's fate."""
    limits = ledger.limits.bytes
    if span.slots or limits is None or span.kind == RECEIPT:
        return not span.slots
    ledger.apply_trims(span)
    return sizing.has_room_at_once(ledger, span, limits)


def _within_fragments(ledger: Ledger, span: Span) -> bool:
    """Count a span's fragments against the limit. False if the span itself is one too many."""
    run = ledger.run
    room = max(0, ledger.limits.fragments - run.fragments)
    if span.kind == FRAGMENT:
        if room:
            room -= 1
        elif ledger.is_awaited(span):
            ledger.tally_on(Reason.EVENT_LIMIT, span).ancestors += 1
            run.excused += 1
        else:
            return False
        run.fragments += 1

    fragments = span.events.count(FRAGMENT)
    if fragments > room:
        all_trimmed = span.events.replace(FRAGMENT, TRIMMED_FRAGMENT)
        span.events = all_trimmed.replace(TRIMMED_FRAGMENT, FRAGMENT, room)
    run.fragments += min(fragments, room)
    span.slots = 1 + len(span.events) - max(0, fragments - room)
    return True


def _secure(ledger: Ledger, span: Span, free: int) -> None:
    """Give the free slots to the span and its first events, for good."""
    granted = min(free, span.slots)
    if granted <= 0:
        return
    span.secured = True
    span.slots -= granted
    ledger.run.used += granted
    end = len(span.events)
    if span.slots:
        competing = [at for at, kind in enumerate(span.events) if kind not in TRIMMED]
        end = competing[granted - 1]
    span.events = span.events[:end].upper() + span.events[end:]
