"""The `bytes` ceiling: shorten values first, and omit spans only if that is not enough.

The first half of a run's bytes leaves whole. Later spans are held, and stay whole if the run ends
within its ceiling. If not, the oldest are shortened, so that the ending is the last to be cut.
"""

from gapline.budget.ledger import Ledger
from gapline.budget.limits import ByteLimits
from gapline.budget.lineage import STAND_IN_BYTES
from gapline.budget.receipt import Reason
from gapline.budget.span import ERROR, FRAGMENT, KEEP, MESSAGE, OTHER, RECEIPT, Bundle, Span

SHORT_VALUE_BYTES = 256
# What a span gains on its way out: framing and an ordinal, and from the first stage also its
# count of cuts and room for a second stage's ordinal, so that an equal second stage has no need
# to cut again.
_LATER_STAGE_MARK_BYTES = 44
_FIRST_STAGE_MARK_BYTES = 96
_RUN_ID_MARK_BYTES = 20


def has_room_at_once(ledger: Ledger, span: Span, limits: ByteLimits) -> bool:
    """Whether a span can leave as it is now, whatever comes later."""
    allowed = limits.ceiling - _ending(ledger, limits) if span.shortened else limits.whole
    return _total_with(ledger, span) <= allowed


def fit(ledger: Ledger, *, leave_room: bool = False) -> None:
    """Bring the held spans within the ceiling. `leave_room` if the run may yet go on."""
    run, limits = ledger.run, ledger.limits.bytes
    if limits is None or not run.held:
        return
    ending, ceiling = _ending(ledger, limits), limits.ceiling
    newest, marks = run.held[-1], _mark_bytes(ledger)
    at_most = _spent(ledger, newest, 0) + run.held_bytes + marks * len(run.held)
    if at_most <= ceiling and not leave_room:
        return
    waiting = sum(map(ledger.is_awaited, run.held))
    if leave_room and not run.is_downstream:
        ceiling -= min(ending, max(0, ceiling - _spent(ledger, newest, waiting)) // 2)

    def room() -> int:
        return ceiling - _spent(ledger, newest, waiting)

    def is_over() -> bool:
        return run.held_bytes + marks * len(run.held) > room()

    if not is_over():
        return
    older, last = _split_off_ending(run.held, ending)
    for span in older:
        if is_over():
            run.held_bytes -= _shorten(ledger, span)
    for span in last:
        if span.size > ending // 2 and is_over():
            run.held_bytes -= _cut_to_size(ledger, span, ending // 4)
    # One that cutting cannot shrink must not push out everything else and then go itself.
    for span in [span for span in run.held if span.size > max(ending, room() - ending)]:
        before = run.held_bytes - span.size, run.held_slots - span.slots
        _strip(ledger, span)
        run.held_bytes, run.held_slots = before[0] + span.size, before[1] + span.slots
        if span.size > max(ending, room() - ending) and is_over():
            run.held[:] = [other for other in run.held if other is not span]
            run.held_bytes, run.held_slots = before
            waiting -= ledger.is_awaited(span)
            _omit(ledger, span)

    while run.held and is_over():
        run.held_bytes -= _shorten(ledger, run.held[0])
        if is_over():
            span = run.held.pop(0)
            run.held_bytes -= span.size
            run.held_slots -= span.slots
            waiting = max(0, waiting - ledger.is_awaited(span))
            _push_out(ledger, span, limits)


def forward_out_of_turn(ledger: Ledger, span: Span) -> None:
    """Forward a span that has its slots, as far as the bytes allow."""
    limits = ledger.limits.bytes
    if limits is not None and span.kind != RECEIPT:
        ledger.apply_trims(span)
        ending = _ending(ledger, limits)
        if _total_with(ledger, span) > limits.ceiling - ending:
            _shorten(ledger, span)
        if _total_with(ledger, span) > limits.ceiling - ending // 2:
            _strip(ledger, span)
        if _total_with(ledger, span) > limits.ceiling - ending // 2:
            _omit(ledger, span)
            return
    ledger.forward(span, ledger.lineages[span.trace_id])


def note_settled(ledger: Ledger) -> None:
    ledger.run.settled_bytes = ledger.run.sent_bytes + _mark_bytes(ledger) * ledger.run.ordinal


def _ending(ledger: Ledger, limits: ByteLimits) -> int:
    """The ending's share. After a settle it is at most half of what was then left."""
    return min(limits.ending, max(0, limits.ceiling - ledger.run.settled_bytes) // 2)


def _mark_bytes(ledger: Ledger) -> int:
    if ledger.run.is_downstream:
        return _LATER_STAGE_MARK_BYTES
    run_id = _RUN_ID_MARK_BYTES + len(ledger.name.encode()) if ledger.name else 0
    return _FIRST_STAGE_MARK_BYTES + run_id


def _spent(ledger: Ledger, near: Span, arrived: int) -> int:
    """What has left, and a stand-in's worth for each awaited parent but those that `arrived`."""
    run, marks = ledger.run, _mark_bytes(ledger)
    awaited = max(0, len(ledger.lineages[near.trace_id].awaited) - arrived)
    each = ledger.medium.origin_size(near.origin) + STAND_IN_BYTES + marks
    return run.sent_bytes + marks * run.ordinal + awaited * each


def _total_with(ledger: Ledger, span: Span) -> int:
    if type(span) is Bundle:  # whose parents may all come to be awaited
        spans, arrived = span.slots, -len(span.parents)
    else:
        spans, arrived = 1, ledger.is_awaited(span)
    return _spent(ledger, span, arrived) + span.size + _mark_bytes(ledger) * spans


def _split_off_ending(held: list[Span], ending: int) -> tuple[list[Span], list[Span]]:
    """The newest spans that fill the ending's share, a large one counted as it would be cut."""
    first, size = len(held), 0
    while first and size < ending:
        first -= 1
        size += held[first].size if held[first].size <= ending // 2 else ending // 4
    return held[:first], held[first:]


def _push_out(ledger: Ledger, span: Span, limits: ByteLimits) -> None:
    has_priority = span.kind in (ERROR, KEEP, RECEIPT) or ledger.is_awaited(span)
    if has_priority or (not span.slots and has_room_at_once(ledger, span, limits)):
        forward_out_of_turn(ledger, span)
    else:
        _omit(ledger, span)


def _omit(ledger: Ledger, span: Span) -> None:
    ledger.refund(span)
    ledger.omit([span], Reason.BYTE_LIMIT)


def _strip(ledger: Ledger, span: Span) -> None:
    """Shorten a span and take its ordinary events, also those that had their slots."""
    _shorten(ledger, span)
    secured = sum(map(str.isupper, span.events))
    ledger.run.used -= secured
    span.slots += secured
    span.events = span.events.lower()
    ledger.trim(span, span.slots, FRAGMENT + OTHER + MESSAGE)
    ledger.apply_trims(span, Reason.BYTE_LIMIT)


def _shorten(ledger: Ledger, span: Span) -> int:
    """Cut every long value, and give the bytes saved."""
    before = span.size
    if not span.shortened and span.kind != RECEIPT:
        span.shortened = True
        ledger.medium.cut(span, SHORT_VALUE_BYTES)
    return before - span.size


def _cut_to_size(ledger: Ledger, span: Span, size: int) -> int:
    """Cut no more than it takes: this span is part of the ending."""
    before, longest = span.size, 2 * size
    while span.size > size and longest > SHORT_VALUE_BYTES and span.kind != RECEIPT:
        longest = max(longest // 2, SHORT_VALUE_BYTES)
        ledger.medium.cut(span, longest)
    return before - span.size
