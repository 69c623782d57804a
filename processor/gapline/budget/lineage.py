"""The parent links of one trace: who has left, who is held or omitted, and who is needed.

A span is *needed* while a child of it has left or is held. An omitted span that is needed is owed
a stand-in, and needs its own parent in turn. Each row counts the children that need it, so a span
knows at once when it has stopped being anybody's ancestor.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from gapline import marks
from gapline.budget.item import Item, Name, Origin, Synthetic
from gapline.budget.registry import Record
from gapline.conventions import kind
from gapline.hashtable import ABSENT, HashTable

# Columns. The last four are kept of omitted spans, for stand-ins.
_DIGEST: Final = 1
_STATE: Final = 2
_PARENT: Final = 3
_START: Final = 4
_END: Final = 5
_LABEL: Final = 6
_WIDTH: Final = 7

# A row's state: one fate or none, some flags, and above them the number of children that need it.
HELD: Final = 1
LEFT: Final = 2
OMITTED: Final = 3
_FATE: Final = 3
AWAITED: Final = 4  # a child has left
REMOTE: Final = 8  # another process owns it
REPORTED: Final = 16  # a receipt has counted it as unresolved
_FAILED: Final = 32  # a receipt has counted it as undelivered
CHILD: Final = 64

_BASE_BYTES: Final = 400
_LABEL_BYTES: Final = 200
_MOST_LABEL_BYTES: Final = 16 << 20
_MOST_ROWS_PACKED: Final = 64  # A longer one is mostly its table, which would not shrink.
STAND_IN_BYTES: Final = 176  # encoded and marked, without its name and origin
_STAND_IN: Final = Synthetic({marks.STAND_IN: True})


@final
class Labels:
    """The names and origins of omitted spans, each pair once."""

    def __init__(self) -> None:
        self.names: Final[list[Name]] = []
        self.origins: Final[list[Origin]] = []
        self.memory: i64 = 0
        self._pairs: Final = HashTable(1)
        self._origins: Final = HashTable(1)

    def number(self, name: Name, origin: Origin) -> i64:
        row = self._pairs.find(name.key ^ origin.key)
        if row != ABSENT:
            return row
        self.names.append(name)
        self.origins.append(origin)
        self.memory += _LABEL_BYTES + len(name.text)
        if self._origins.find(origin.key) == ABSENT:
            self._origins.add(origin.key)
            self.memory += origin.size
        return self._pairs.add(name.key ^ origin.key)


@final
class Lineage(Record):
    def __init__(self, trace_id: bytes) -> None:
        super().__init__(trace_id)
        self.run = b""  # the run that last used it
        self.is_finished = False
        self.counted_memory: i64 = 0
        self.rows: Final = HashTable(_WIDTH)
        self.labels: Labels | None = None
        self.held: i64 = 0
        self.omitted: i64 = 0
        self.owed: i64 = 0  # stand-ins
        self.awaited: i64 = 0  # spans that have yet to follow a child that has left
        self.unseen: i64 = 0  # needed parents in the same process that have not arrived
        self._watched: dict[int, Item] | None = None
        self._last_row: i64 = 0

    def extent(self) -> i64:
        return self.counted_memory

    def can_be_packed(self) -> bool:
        return not self.held and self.labels is None and self.rows.size <= _MOST_ROWS_PACKED

    def prefetch(self, items: list[Item]) -> None:
        if self.rows.is_large():
            self.rows.prefetch(vec[i64]([item.id for item in items]))

    def is_resend(self, item: Item) -> bool:
        """Whether it repeats an earlier span. If not, it is known from now on."""
        if not item.id:
            return False
        row = self._own_row(item)
        known = self.rows.get(row, _DIGEST)
        if known == item.digest:
            return True
        if not known and not self._fate(row):
            self.rows.put(row, _DIGEST, item.digest)
            return False
        # Another span has this id, and its children. This one is known by its content alone.
        if self.rows.find(item.digest) != ABSENT:
            return True
        self._set_fate(self.rows.add(item.digest), LEFT)
        item.id = 0
        return False

    def is_needed(self, item: Item) -> bool:
        return self._state_at(self._find(item)) >= CHILD

    def is_awaited(self, item: Item) -> bool:
        return self._state_at(self._find(item)) & AWAITED != 0

    def fate_of(self, span_id: i64) -> i64:
        return self._state_at(self.rows.find(span_id)) & _FATE

    def keep(self, item: Item) -> None:
        """The span stays for now, so its parent is needed."""
        item.lineage = self
        self.held += 1
        if item.id:
            self._set_fate(self._own_row(item), HELD)
        if item.parent != item.id:
            self._count_child(item, CHILD)

    def watch(self, item: Item) -> None:
        """Put a span back in its queue's line when it stops being needed."""
        if self.is_needed(item):
            if self._watched is None:
                self._watched = {}
            self._watched[item.id] = item

    def leave(self, item: Item) -> bool:
        """A span that was kept has left. True if a stand-in for its parent must follow."""
        self._let_go(item)
        if item.id:
            self._set_fate(self._own_row(item), LEFT)
        if not item.parent:
            return False
        return self.add_to_state(item.parent, AWAITED) & _FATE == OMITTED

    def omit(self, item: Item) -> bool:
        """Keep what a stand-in would need. True if one must leave now, since a child has."""
        was_kept = item.lineage is not None
        if was_kept:
            self._let_go(item)
        if item.id:
            if self.labels is None:
                self.labels = Labels()
            row = self._own_row(item)
            self._set_fate(row, OMITTED)
            self.rows.put(row, _PARENT, item.parent)
            self.rows.put(row, _START, item.start)
            self.rows.put(row, _END, item.end)
            self.rows.put(row, _LABEL, self.labels.number(item.name, item.origin))
        if item.parent != item.id and was_kept != self.is_needed(item):
            self._count_child(item, -CHILD if was_kept else CHILD)
        return self.is_awaited(item)

    def note_failure(self, item: Item) -> bool:
        """A span that had left did not arrive. False if that is known already."""
        if not item.id:
            return True
        is_forgotten = self._find(item) == ABSENT
        row = self._own_row(item)
        state = self.rows.get(row, _STATE)
        if is_forgotten and (item.ordinal or item.has(kind.MARKED)):
            state |= AWAITED | CHILD  # its children may have left too
        self._set_state(row, state | _FAILED)
        return not state & _FAILED

    def stand_in(self, span_id: i64) -> Item:
        """It counts as kept, and must leave next."""
        assert self.labels is not None
        row = self._row(span_id)
        label = self.rows.get(row, _LABEL)
        item = Item(_STAND_IN, self.labels.origins[label])
        item.name, item.traits = self.labels.names[label], kind.STAND_IN
        item.trace_id, item.id, item.parent = self.key, span_id, self.rows.get(row, _PARENT)
        item.start, item.end = self.rows.get(row, _START), self.rows.get(row, _END)
        item.size = STAND_IN_BYTES + len(item.name.text) + item.origin.size
        self.keep(item)
        return item

    def last_with_fate(self, fate: i64) -> i64:
        """The id of such a span, or 0."""
        row = self.rows.size - 1
        while row >= 0 and not (self._fate(row) == fate and self.rows.get(row, _DIGEST)):
            row -= 1
        return self.rows.get(row, 0) if row >= 0 else i64(0)

    def take_unresolved(self) -> i64:
        """Count the parents that never came and that no receipt has counted yet."""
        count: i64 = 0
        for row in range(self.rows.size if self.awaited else i64(0)):
            if self.rows.get(row, _STATE) & (_FATE | AWAITED | REPORTED) == AWAITED:
                self.rows.increase(row, _STATE, REPORTED)
                count += 1
        return count

    def memory(self) -> i64:
        return _BASE_BYTES + self.rows.memory() + (self.labels.memory if self.labels else i64(0))

    def forget_omitted_beyond(self, most: i64) -> None:
        """Keep the newest and the needed. It copies the table, so a surplus gathers first."""
        if self.labels is not None and self.labels.memory > _MOST_LABEL_BYTES:
            most = 0
        elif self.omitted <= most + most // 2:
            return
        old, old_labels, surplus = self.rows.take(), self.labels, self.omitted - most
        self.labels = Labels()
        for row in range(old.size):
            state = old.get(row, _STATE)
            if state < CHILD and state & _FATE == OMITTED and surplus > 0:
                surplus -= 1
                self.omitted -= 1
            elif state & ~REMOTE:
                if state & _FATE == OMITTED and old_labels is not None:
                    label = old.get(row, _LABEL)
                    name, origin = old_labels.names[label], old_labels.origins[label]
                    old.put(row, _LABEL, self.labels.number(name, origin))
                self.rows.copy_row(old, row)

    def add_to_state(self, span_id: i64, flags: i64) -> i64:
        row = self._row(span_id)
        state = self.rows.get(row, _STATE) | flags
        self._set_state(row, state)
        return state

    def note_left(self, span_id: i64) -> None:
        self._set_fate(self._row(span_id), LEFT)

    def _count_child(self, child: Item, change: i64) -> None:
        """One child more, or one fewer, needs its parent. Omitted spans pass that on upwards."""
        span_id, is_remote = child.parent, child.has_remote_parent
        while span_id:
            row = self._parent_row(child) if span_id == child.parent else self._row(span_id)
            before = self.rows.get(row, _STATE)
            if before + change < 0:  # only after damage to the state directory
                return
            self._set_state(row, before + change | (REMOTE if is_remote else 0))
            if (before >= CHILD) == (before + change >= CHILD):
                return
            if change < 0 and self._watched:
                item = self._watched.pop(span_id, None)
                if item is not None and item.queue is not None:
                    item.queue.put_back(item)
            if before & _FATE != OMITTED or self.rows.get(row, _PARENT) == span_id:
                return
            span_id, is_remote = self.rows.get(row, _PARENT), False

    def _let_go(self, item: Item) -> None:
        item.lineage = None
        self.held -= 1
        if not item.is_in_line and self._watched:
            self._watched.pop(item.id, None)

    def _row(self, span_id: i64) -> i64:
        """Spans that arrive together mostly have the same parent."""
        if not self.rows.has_at(self._last_row, span_id):
            self._last_row = self.rows.find_or_add(span_id)
        return self._last_row

    def _parent_row(self, item: Item) -> i64:
        if not self.rows.has_at(item.parent_row, item.parent):
            item.parent_row = self._row(item.parent)
        return item.parent_row

    def _own_row(self, item: Item) -> i64:
        if not self.rows.has_at(item.row, item.id):
            item.row = self.rows.find_or_add(item.id)
        return item.row

    def _find(self, item: Item) -> i64:
        """A row moves only when omitted spans are forgotten, so it is seldom searched for twice."""
        if not self.rows.has_at(item.row, item.id):
            item.row = self.rows.find(item.id)
        return item.row

    def _state_at(self, row: i64) -> i64:
        return i64(0) if row == ABSENT else self.rows.get(row, _STATE)

    def _fate(self, row: i64) -> i64:
        return self.rows.get(row, _STATE) & _FATE

    def _set_fate(self, row: i64, fate: i64) -> None:
        self._set_state(row, self.rows.get(row, _STATE) & ~_FATE | fate)

    def _set_state(self, row: i64, state: i64) -> None:
        """Every change comes through here, so the totals cannot drift from the rows."""
        self._count(self.rows.get(row, _STATE), -1)
        self._count(state, 1)
        self.rows.put(row, _STATE, state)

    def _count(self, state: i64, change: i64) -> None:
        fate = state & _FATE
        if fate == OMITTED:
            self.omitted += change
            self.owed += change if state >= CHILD else i64(0)
        elif not fate and state >= CHILD and not state & REMOTE:
            self.unseen += change
        if state & AWAITED and fate != LEFT:
            self.awaited += change
