"""One run's window: who gives way, who leaves, and every counter that decides it."""

from typing import Final, cast, final

from mypy_extensions import i64, mypyc_attr

from gapline.budget import ceiling, rank
from gapline.budget.accounts import BYTE_LIMIT, EVENT_LIMIT, Accounts, is_chosen
from gapline.budget.item import NO_EVENTS, Events, Item, Unit
from gapline.budget.limits import Limits
from gapline.budget.lineage import Lineage
from gapline.budget.outlet import Outlet
from gapline.budget.queue import Queue, is_protected
from gapline.budget.receipt import Reason
from gapline.budget.shortening import Shortener
from gapline.conventions import kind
from gapline.conventions.turns import ModelSpan

NOTHING_DUE: Final = -1.0
ALL_DUE: Final = 1e18


@final
@mypyc_attr(acyclic=True)
class Window:
    def __init__(self, limits: Limits, outlet: Outlet) -> None:
        self.limits = limits
        self.accounts: Final = Accounts()
        self.ranker: Final = rank.Ranker()
        self.queue: Queue | None = None  # most runs never hold a span
        self.shortener = Shortener(outlet) if limits.shortens else None
        self._outlet: Final = outlet

        # What has left, less what renewals and ancestors were granted beyond the limits.
        self.slots_spent: i64 = 0
        self.fragments_spent: i64 = 0
        self.opening_spent: i64 = 0
        self.bytes_spent: i64 = 0
        self.slots_passed: i64 = 0
        self.fragments_passed: i64 = 0
        self.renewals_spent: i64 = 0

        self.fragments_held: i64 = 0
        self.stand_ins_owed: i64 = 0
        self.usage_slots: i64 = 0  # 1 from the first omitted turn on: for the usage span
        self.usage_slots_spent: i64 = 0
        self.has_steps = False
        self.is_outgrown = False

    def set_limits(self, limits: Limits) -> None:
        """They apply to what is left. A run that is past them already has simply spent it all."""
        self.limits = limits
        if limits.shortens and self.shortener is None:
            self.shortener = Shortener(self._outlet)
        self.slots_spent = min(self.slots_spent, limits.slots)
        self.fragments_spent = min(self.fragments_spent, limits.fragments)

    def prefetch(self, items: list[Item], lineage: Lineage) -> None:
        """Bring what admitting them will look up into the CPU's cache. It changes nothing."""
        lineage.prefetch(items)
        for tally in self.accounts.tallies:
            tally.prefetch(items)

    def admit(self, item: Item, lineage: Lineage) -> None:
        self.accounts.note_arrival(item)
        if item.has(kind.RECEIPT):  # An earlier stage's. It takes the slot set aside for receipts.
            item.slots, item.size, item.rank = 0, 0, rank.KEEP
            item.events, item.event_count = NO_EVENTS, 0
        else:
            self.ranker.rank(item)
            self.has_steps |= item.has(kind.STEP | kind.USAGE)
            if not self._claim_slots(item, lineage):
                self.omit(item, lineage, EVENT_LIMIT)
                return
            if self.shortener is not None:
                self.shortener.price(item, self.limits)
        may_leave = self.queue is None and self._may_leave(item, lineage, NOTHING_DUE)
        self._keep(item, lineage)
        if may_leave and self._is_ready(item):
            self.forward(item, lineage)
        else:
            self.hold(item).ending.offer(item, self.limits.newest_spans)
            self.give_way(self.capacity(), item)
            self.release(NOTHING_DUE)

    def give_way(self, capacity: i64, arrival: Item | None = None) -> None:
        """Omit, or for bytes first cut, until what is held fits. It is the only place that does."""
        while (queue := self.queue) is not None:
            reason, excess = EVENT_LIMIT, self._slots_held() - capacity
            unit: Unit | None = None
            if excess > 0:
                self.is_outgrown = True
                unit = queue.lowest(self.has_steps)
                # Only the ending and ancestors are left, and only ancestors may pass the ceiling.
                if (
                    unit is None
                    and self._ending_is_too_long(queue)
                    and queue.ending.give_up_a_seat()
                ):
                    continue
            if unit is None:
                excess = self.fragments_spent + self.fragments_held - self.limits.fragments
                unit = queue.oldest(rank.FRAGMENT) if excess > 0 else None
            if unit is None and self._is_over_bytes(queue):
                limits, room = self.limits, ceiling.room(self.limits, self.bytes_spent)
                if ceiling.cut_one(queue, arrival, limits, room, cast(Shortener, self.shortener)):
                    continue
                reason, excess, self.is_outgrown = BYTE_LIMIT, 1, True
                unit = ceiling.too_heavy(queue, arrival, limits, room, self.has_steps)
                if unit is None and queue.size > room and queue.ending.give_up_a_seat():
                    continue
            if unit is None:
                return
            self._omit_held(unit, excess, reason)

    def release(self, due_by: float) -> None:
        """Let the head of the queue leave for as long as it may. What arrived by then is due."""
        while self.queue is not None:
            head = cast(Item, self.queue.head())
            if head.arrived_at <= due_by:
                for unit in self._lesser_units(head):
                    self._omit_held(unit, head.slots, EVENT_LIMIT)
            if head.is_held:
                lineage = cast(Lineage, head.lineage)
                if not self._may_leave(head, lineage, due_by):
                    return
                if self._is_ready(head):
                    self.forward(head, lineage)
                else:
                    self.give_way(self.capacity())

    def settle(self, has_own_renewal: bool, is_last: bool) -> None:
        """Let everything leave, reserve included, unless that would cost a later ending its room.

        The bytes that are set aside for an ending go only to a settle that is taken for the last.
        """
        while not self._try_to_settle(has_own_renewal, is_last):
            pass

    def has_due_head(self, due_by: float) -> bool:
        """Whether `release` would change anything."""
        head = self.queue.head() if self.queue is not None else None
        if head is None or head.arrived_at > due_by:
            return False
        return bool(self._lesser_units(head)) or self._may_leave(
            head, cast(Lineage, head.lineage), due_by
        )

    def capacity(self) -> i64:
        """How many slots may be held. After a settle, that counts on a renewal."""
        return max(self._room(), self.limits.reserve)

    def hold(self, item: Item) -> Queue:
        queue = self.queue = self.queue or Queue()
        queue.add(item)
        self.fragments_held += item.count_with(kind.FRAGMENT)
        self._outlet.held_spans += 1
        self._outlet.held_bytes += item.weight
        return queue

    def forward(self, item: Item, lineage: Lineage) -> None:
        """Send on a span that was kept, followed by a stand-in for each omitted ancestor."""
        accounts, run_id = self.accounts, item.run_id
        while True:
            self._unhold(item)
            if self.shortener is None or self.shortener.finish(item, self.limits, accounts.context):
                accounts.ordinal += 1
                self._outlet.leaving.append(item)
            item.ordinal, item.run_id = accounts.ordinal, run_id
            accounts.note_departure(item)
            self._spend(item, lineage)
            if not lineage.leave(item):
                return
            item = self._stand_in(item.parent, lineage)

    def forward_stand_in(self, span_id: i64, lineage: Lineage, run_id: str | None) -> None:
        item = self._stand_in(span_id, lineage)
        item.run_id = run_id
        self.forward(item, lineage)

    def pass_exempt(self, item: Item, lineage: Lineage) -> None:
        """It leaves untouched and uncounted, but it is still a parent and a child."""
        self._keep(item, lineage)
        item.usage = None
        self.accounts.note_departure(item)
        self._outlet.leaving.append(item)
        if lineage.leave(item):
            self.forward_stand_in(item.parent, lineage, None)

    def omit(self, item: Item, lineage: Lineage, reason: Reason) -> None:
        """Leave out a span with its events. One whose child has left gets a stand-in."""
        self._unhold(item)
        self.accounts.note_omission(item, reason)
        if is_chosen(reason) and not item.has(kind.STAND_IN):
            events = 1 + item.folded + item.kept_event_count()
            self._outlet.omissions.add(item.origin, reason, item.count_with(kind.FRAGMENT), events)
        if item.usage is not None:
            self._note_missed_usage(item.usage, reason)
        owed = lineage.owed
        has_orphans = lineage.omit(item)
        self._owe(lineage.owed - owed)
        if has_orphans:
            if not is_chosen(reason):
                self.slots_spent = max(0, self.slots_spent - 1)  # it takes the failed span's slot
            self.forward_stand_in(item.id, lineage, item.run_id)

    def held(self) -> list[Item]:
        return self.queue.spans() if self.queue is not None else []

    def held_usage(self) -> list[ModelSpan]:
        return [item.usage for item in self.held() if item.usage is not None]

    def _try_to_settle(self, has_own_renewal: bool, is_last: bool) -> bool:
        """False if a span turned out heavier than expected, which may change what fits."""
        self.give_way(self.capacity())
        limits, queue = self.limits, self.queue
        if queue is not None:
            needs_renewal = self._room() < min(limits.reserve, self._slots_held())
            has_renewal = has_own_renewal or self.renewals_spent < limits.renewals
            needs_ending_bytes = (
                self.bytes_spent + queue.size > limits.span_bytes - limits.ending_bytes
            )
            if (needs_renewal and not has_renewal) or (needs_ending_bytes and not is_last):
                self.release(ALL_DUE)
                return True
            if needs_renewal:
                self.slots_spent = limits.slots - limits.reserve
                self.renewals_spent += 0 if has_own_renewal else 1
                self.accounts.tally_about(EVENT_LIMIT, cast(Item, queue.head())).renewals += 1
        self.slots_spent += min(self.usage_slots - self.usage_slots_spent, self._room())
        self.usage_slots_spent = self.usage_slots
        while self.queue is not None:
            head = cast(Item, self.queue.head())
            if not self._is_ready(head):
                return False
            self.forward(head, cast(Lineage, head.lineage))
        return True

    def _claim_slots(self, item: Item, lineage: Lineage) -> bool:
        """Fragments take only slots that are free. With no reserve, so does everything else.

        False if the span itself gets none.
        """
        limits = self.limits
        is_fragment, is_first_come = item.has(kind.FRAGMENT), limits.reserve == 0
        if not (is_fragment or is_first_come or item.events):
            return True
        free = self.capacity() - self._slots_held()
        free_fragments = limits.fragments - self.fragments_spent - self.fragments_held
        is_refused = (is_fragment and min(free, free_fragments) <= 0) or (
            is_first_come and free <= 0
        )
        if is_refused and not lineage.is_needed(item):
            return False
        free_fragments -= 1 if is_fragment else 0
        for events in item.events:
            count = kept = events.count()
            if events.has(kind.FRAGMENT):
                kept = max(0, min(count, min(free - item.slots, free_fragments)))
                free_fragments -= kept
            elif is_first_come:
                kept = max(0, min(count, free - item.slots))
            item.slots += kept
            if kept < count:
                events.stop -= count - kept
                item.size -= i64(0) if kept else events.size
                self._note_trim(item, events, count - kept, EVENT_LIMIT)
        return True

    def _may_leave(self, item: Item, lineage: Lineage, due_by: float) -> bool:
        if item.has(kind.RECEIPT):
            return True
        limits, is_due = self.limits, item.arrived_at <= due_by
        is_awaited = lineage.is_awaited(item)
        # Each parent that has yet to follow its child will need a slot, and some bytes.
        parents = lineage.awaited - (1 if is_awaited else 0) + self.stand_ins_owed
        if limits.limits_bytes:
            # Past the opening, a span that is still whole waits for as long as anything can.
            is_late = is_due and (item.longest_value != 0 or due_by == ALL_DUE)
            if not ceiling.may_leave(item, parents, limits, self.bytes_spent, is_late):
                return False
        if limits.reserve == 0:
            return True
        if item.slots + parents > self._room() - limits.reserve:
            return False
        lesser = rank.lesser_slots(item, is_awaited)
        return is_due or not lesser or self.opening_spent + lesser <= limits.opening

    def _is_ready(self, item: Item) -> bool:
        """If so, it must be forwarded next."""
        return self.shortener is None or self.shortener.prepare(item, self.limits)

    def _lesser_units(self, item: Item) -> list[Unit]:
        """What a due span loses if later steps will want the slots: fragments, plain detail."""
        units: list[Unit] = [*item.events, item] if self.has_steps and self.is_outgrown else []
        return [u for u in units if u.is_held and u.rank <= rank.DETAIL and not is_protected(u)]

    def _omit_held(self, unit: Unit, most: i64, reason: Reason) -> None:
        if isinstance(unit, Item):
            self.omit(unit, cast(Lineage, unit.lineage), reason)
            unit.payload = None
            return
        events = cast(Events, unit)
        item, count = cast(Item, events.span), min(most, events.count())
        self._note_trim(item, events, count, reason)
        self.fragments_held -= count if events.has(kind.FRAGMENT) else i64(0)
        cast(Queue, self.queue).trim(item, events, count)

    def _note_trim(self, item: Item, events: Events, count: i64, reason: Reason) -> None:
        self.accounts.note_trim(item, events, count, reason)
        self._outlet.omissions.add(
            item.origin, reason, count if events.has(kind.FRAGMENT) else i64(0), count
        )

    def _ending_is_too_long(self, queue: Queue) -> bool:
        return queue.ending_slots() + self.usage_slots - self.usage_slots_spent > self.capacity()

    def _is_over_bytes(self, queue: Queue) -> bool:
        return self.limits.limits_bytes and ceiling.is_over(
            queue, self.stand_ins_owed, ceiling.room(self.limits, self.bytes_spent)
        )

    def _room(self) -> i64:
        return self.limits.slots - self.slots_spent

    def _slots_held(self) -> i64:
        owed = self.stand_ins_owed + self.usage_slots - self.usage_slots_spent
        return owed + (self.queue.slots if self.queue is not None else i64(0))

    def _keep(self, item: Item, lineage: Lineage) -> None:
        owed = lineage.owed
        lineage.keep(item)
        self._owe(lineage.owed - owed)

    def _stand_in(self, span_id: i64, lineage: Lineage) -> Item:
        self._owe(-1)
        return lineage.stand_in(span_id)

    def _owe(self, stand_ins: i64) -> None:
        self.stand_ins_owed = max(0, self.stand_ins_owed + stand_ins)

    def _unhold(self, item: Item) -> None:
        queue = item.queue
        if queue is None:
            return
        self._outlet.lineages.reopen(cast(Lineage, item.lineage))
        queue.remove(item)
        self.fragments_held -= item.count_with(kind.FRAGMENT)
        self._outlet.held_spans -= 1
        self._outlet.held_bytes -= item.weight
        if item.stored_in:
            self._outlet.stale.append((item.stored_in, item.stored_at, item.weight))
        if not queue.length:
            self.queue, self.stand_ins_owed = None, 0

    def _spend(self, item: Item, lineage: Lineage) -> None:
        limits = self.limits
        self.bytes_spent += item.size
        self.slots_spent += item.slots
        if item.rank < rank.STEP or item.events:
            self.opening_spent += rank.lesser_slots(item, lineage.is_awaited(item))
            self.fragments_spent += item.count_with(kind.FRAGMENT)
        if self.slots_spent > limits.slots or self.fragments_spent > limits.fragments:
            # Nothing else is ever promised more than the limits. So whichever span crosses the
            # line, ancestors are what pushed it over; and one that passes both is one ancestor.
            declared = max(self.slots_passed, self.fragments_passed)
            self.slots_passed += max(0, self.slots_spent - limits.slots)
            self.fragments_passed += max(0, self.fragments_spent - limits.fragments)
            self.set_limits(limits)
            if more := max(self.slots_passed, self.fragments_passed) - declared:
                self.accounts.tally_about(EVENT_LIMIT, item).ancestors += more

    def _note_missed_usage(self, span: ModelSpan, reason: Reason) -> None:
        # The usage span takes a slot of the reserve, unless that would leave none for the ending.
        if (
            self.limits.writes_usage
            and self.limits.reserve > 1
            and span.has_tokens()
            and is_chosen(reason)
        ):
            self.usage_slots = 1
        ledger = self.accounts.ledger(reason)
        if ledger.is_too_long():
            ledger.forget_oldest(self.held_usage() if is_chosen(reason) else [])
