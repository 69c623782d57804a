"""Letting go of everything that a run holds."""

from gapline.budget import ending, sizing
from gapline.budget.ledger import Ledger
from gapline.budget.receipt import Reason
from gapline.budget.span import ERROR, KEEP, Span

_Link = tuple[bytes, bytes]  # trace id, span id


def top_has_arrived(ledger: Ledger) -> bool:
    """A root ends a trace's run. So does a remote parent's child, if nobody else is awaited.

    A server sees one trace as many top spans. If each could settle a run that is at its reserve,
    nothing would be held for the ending, and every omitted span would get a receipt of its own.
    """
    run = ledger.run
    if not ledger.tops or ledger.name is not None:
        return False
    is_root = any(not span.parent for span in ledger.tops)
    if not is_root and _awaits_others(ledger):
        return False
    if not run.held and not run.tallies:
        return True
    is_first = not (run.ended_by_root if is_root else run.ended_by_top)
    run.ended_by_top, run.ended_by_root = True, run.ended_by_root or is_root
    return is_first


def _awaits_others(ledger: Ledger) -> bool:
    lineage, held = ledger.lineages[ledger.run.key], ledger.run.held
    here = {span.id for span in held}
    if lineage.awaited_here > sum(i in lineage.awaited and i not in lineage.remote for i in here):
        return True
    parents = {span.parent for span in held if span.parent and not span.remote_parent} - here
    return any(p not in lineage.sent and p not in lineage.omitted for p in parents)


def release(ledger: Ledger, *, early: bool) -> None:
    run, limits = ledger.run, ledger.limits
    # A remote parent's child is only probably the end, so a run that goes on is renewed too.
    run.settled_early = early or all(top.parent for top in ledger.tops)
    if run.held:
        _make_room_for_stand_ins(ledger)
        sizing.fit(ledger, leave_room=early)
        run.floor_used += run.held_slots
        for span in run.held:
            ledger.forward(span, ledger.lineages[span.trace_id])
        run.held.clear()
        run.held_slots = run.held_bytes = 0
    if limits.bytes:
        sizing.note_settled(ledger)
    recount_reserve(ledger)


def recount_reserve(ledger: Ledger) -> None:
    """Keep the shares of the reserve within what is really left of it."""
    run, limits = ledger.run, ledger.limits
    if ledger.room >= limits.reserve:
        run.priority_used = run.floor_used = 0
    else:
        run.priority_used = max(run.priority_used, limits.priority - ledger.room)
        run.floor_used = max(run.floor_used, limits.floor - ledger.room)


def _make_room_for_stand_ins(ledger: Ledger) -> None:
    """Held spans whose ancestors were omitted cost more than their own slots."""
    run = ledger.run
    excess = _Plan(ledger).cost_of_everything() - ledger.room
    if excess <= 0:
        return
    ending.thin(ledger, min(excess, run.held_slots - ending.floor_left(ledger)))

    plan = _Plan(ledger)
    for span in run.held:
        if span.secured or ledger.is_awaited(span):
            plan.require(span)
    floor, priority = ending.floor_left(ledger), ending.priority_left(ledger)
    for span in reversed(run.held):
        if span.slots > floor:
            break
        floor -= span.slots
        plan.keep(span)
    for span in run.held:
        if span.kind in (ERROR, KEEP) and span.slots <= priority and not plan.keeps(span):
            priority -= span.slots
            run.priority_used += span.slots
            plan.keep(span)
    for span in reversed(run.held):
        plan.keep_if_within(span, ledger.room)

    staying = []
    for span in run.held:
        if plan.keeps(span) or plan.needs(span):
            ledger.trim(span, 0 if plan.keeps(span) else span.slots)
            staying.append(span)
        else:
            ledger.refund(span)
            ledger.omit([span], Reason.EVENT_LIMIT)
    run.held[:] = staying
    run.held_slots = sum(span.slots for span in staying)
    run.held_bytes = sum(span.size for span in staying)


class _Plan:
    """A choice of held spans, and what it costs with each ancestor that has yet to leave."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._held = {(span.trace_id, span.id): span for span in reversed(ledger.run.held)}
        self._kept: set[int] = set()
        self._bare: set[int] = set()  # held spans whose own slot is counted
        self._counted: set[_Link] = set()
        self._cost = 0

    def cost_of_everything(self) -> int:
        for span in self._ledger.run.held:
            self.keep(span)
        return self._cost

    def keeps(self, span: Span) -> bool:
        return id(span) in self._kept

    def needs(self, span: Span) -> bool:
        return id(span) in self._bare

    def require(self, span: Span) -> None:
        """Count the span without its events."""
        self._count(span, self._ancestors(span))

    def keep(self, span: Span) -> None:
        if not self.keeps(span):
            self.require(span)
            self._kept.add(id(span))
            self._cost += span.slots - (not span.secured)

    def keep_if_within(self, span: Span, room: int) -> None:
        own = span.slots - (self.needs(span) and not span.secured)
        spare = max(0, room - self._cost) - own
        if spare >= 0 and len(self._ancestors(span, most=spare + 1)) <= spare:
            self.keep(span)

    def _count(self, span: Span, ancestors: list[_Link]) -> None:
        self._counted.update(ancestors, [(span.trace_id, span.id)])
        held = [self._held[link] for link in ancestors if link in self._held]
        self._cost += len(ancestors) - len(held)
        for member in (span, *held):
            if not self.needs(member):
                self._bare.add(id(member))
                self._cost += not member.secured

    def _ancestors(self, span: Span, most: int | None = None) -> list[_Link]:
        """Those that are held or omitted, and not counted yet."""
        lineage = self._ledger.lineages[span.trace_id]
        found: dict[_Link, None] = {}
        parent = span.parent
        while parent and parent not in lineage.sent and len(found) != most:
            link = (span.trace_id, parent)
            if link in self._counted or link in found or parent == span.id:
                break
            if link in self._held:
                parent = self._held[link].parent
            elif parent in lineage.omitted:
                parent = lineage.omitted[parent][0]
            else:
                break
            found[link] = None
        return list(found)
