"""The service's state, and how each journal entry changes it.

Live traffic and recovery both come through `apply`, which reads no clock and draws on a seeded
source of ids. Replaying the journal therefore fills the lanes with the very same bytes.
"""

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from gapline.archive.labels import label_items
from gapline.budget.core import Budget
from gapline.budget.item import Item, receipts_among
from gapline.budget.omissions import Omissions
from gapline.budget.receipt import Reason, Receipt
from gapline.errors import BadInputError
from gapline.otlp.messages import SHALLOW
from gapline.otlp.segment import encode_arrival
from gapline.otlp.signals import Signal
from gapline.otlp.split import count_items, cut
from gapline.settings.model import PolicySettings
from gapline.settings.types import MIB
from gapline.spool.held import HeldFiles
from gapline.spool.journal import Entry, Kind
from gapline.spool.outbox import Lane, Position
from gapline.spool.pages import pack_idle
from gapline.spool.resends import Generation, Resends
from gapline.spool.store import Head
from gapline.wire.edit import WireEditor
from gapline.wire.readers import Readers
from gapline.wire.render import render

MOST_OUTPUT_IN_MEMORY = 32 * MIB

RECEIPTS, ARCHIVE = "receipts", "archive"
LANES = (*Signal, RECEIPTS, ARCHIVE)
KINDS = {Signal.TRACES: Kind.TRACES, Signal.METRICS: Kind.METRICS, Signal.LOGS: Kind.LOGS}
SIGNALS = {kind: signal for signal, kind in KINDS.items()}


class Delivered(msgspec.Struct, frozen=True):
    """The body of a DELIVERED entry. One entry says both, so that a failure is receipted once."""

    lane: str
    position: Position
    failed_spans: bytes  # or log records, by the lane
    cut: tuple[int, int] | None = None
    """If the span was delivered after all: how many values were cut, and by how many bytes."""


class Totals:
    """Since the process started. What a recovery replays is not counted again."""

    def __init__(self) -> None:
        self.accepted: Counter[Signal] = Counter()
        self.accepted_bytes: Counter[Signal] = Counter()
        self.forwarded: Counter[Signal] = Counter()
        # These three are by reason and signal.
        self.receipts: Counter[tuple[Reason, str]] = Counter()
        self.fragments: Counter[tuple[Reason, str]] = Counter()
        self.others: Counter[tuple[Reason, str]] = Counter()
        self.cut_bytes = 0

    def add(self, receipt: Receipt) -> None:
        key = receipt.reason, receipt.signal
        self.receipts[key] += 1
        self.fragments[key] += receipt.omitted_fragment_events
        self.others[key] += receipt.omitted_other_events
        self.cut_bytes += receipt.cut_bytes


class Stage:
    def __init__(
        self,
        head: Head,
        folder: Path,
        resends: Iterable[Generation],
        report_damage: Callable[[str], None],
    ) -> None:
        self.head = head
        self.totals = Totals()
        self.resends = Resends(resends)
        self.held_files = HeldFiles(folder / "held")
        empty, outbox = (Position(), Position()), folder / "outbox"
        self.lanes = {name: Lane(outbox, name, *head.lanes.get(name, empty)) for name in LANES}
        policy = PolicySettings.model_validate_json(head.policy)
        self.readers = Readers(policy)
        self._dry_run = policy.dry_run
        self._random = random.Random(head.seed)
        self._report_damage = report_damage
        self.instance = policy.instance or head.default_instance
        editor = WireEditor(self.held_files)
        self.budget = Budget(policy, editor, self.instance, self._random.randbytes, head.archive)

    def count_on_from(self, earlier: "Stage | None") -> None:
        """Take over another's counters, or start from 0: a replay is not counted again."""
        self.totals = earlier.totals if earlier else Totals()
        budget, old = self.budget, earlier.budget if earlier else None
        budget.evictions = old.evictions if old else 0
        budget.outlet.resent_spans = old.outlet.resent_spans if old else 0
        budget.outlet.omissions = old.outlet.omissions if old else Omissions()

    def begin_epoch(self, head: Head) -> None:
        self.head = head
        self._random.seed(head.seed)

    def decode(self, entry: Entry) -> list[Item]:
        """Check a request, changing nothing, and give its items. Raises BadInputError."""
        if signal := SIGNALS.get(entry.kind):
            if self.readers.is_budgeted(signal):
                return self.readers.of(signal).read(entry.body, entry.route)
            SHALLOW.parse(signal, entry.body)
        return []

    def apply(self, entry: Entry, items: list[Item]) -> None:
        match entry.kind:
            case Kind.TRACES | Kind.LOGS if self.readers.is_budgeted(SIGNALS[entry.kind]):
                self._accept(SIGNALS[entry.kind], entry, len(items), relay=self._dry_run)
                if self.head.archive and items:
                    self._archive(entry, items)
                self.emit(self.budget.admit(items, entry.time), entry.time)
                pack_idle(self.budget)
            case Kind.METRICS | Kind.LOGS:
                self._accept(SIGNALS[entry.kind], entry, count_items(entry.body), relay=True)
                if self.head.archive and entry.kind is Kind.LOGS:
                    self._archive(entry, self.readers.relayed_records(entry.body))
            case Kind.TICK:
                self.emit(self.budget.tick(entry.time), entry.time)
            case Kind.SETTLE_ALL:
                self.emit(self.budget.shut_down(entry.time), entry.time)
            case Kind.RELIEVE:
                self.emit(self.budget.relieve(int(entry.body), entry.time), entry.time)
            case Kind.DELIVERED:
                delivered = msgspec.msgpack.decode(entry.body, type=Delivered)
                if delivered.failed_spans:
                    self._receipt_failures(delivered, entry.route, entry.time)
                self.lanes[delivered.lane].advance(delivered.position)

    def emit(self, items: list[Item], now: float) -> None:
        """Queue spans and log records that have left the budget."""
        if not items:
            return
        lost: list[Item] = []

        def load(item: Item) -> bytes | None:
            payload = self.held_files.load(item)
            if payload is None:
                lost.append(item)
            self.lanes[item.origin.signal()].burst_bytes += item.weight
            return payload

        for request, count, route, signal in render(
            [] if self._dry_run else items, self.head.max_batch_bytes, load
        ):
            lane = self.lanes[signal]
            lane.append(request, count, route)
            self.totals.forwarded[signal] += count
            # Runs that settle together may have held far more on disk than fits in memory.
            if lane.memory_bytes > 2 * MOST_OUTPUT_IN_MEMORY:
                with contextlib.suppress(OSError):  # The next checkpoint will meet it too.
                    lane.spill(self.head.max_batch_bytes)
        for receipt in receipts_among(items):
            self.totals.add(receipt)
            if self.head.writes_receipts:
                self.lanes[RECEIPTS].append(receipt.json_line(), 1)
        if lost:
            self._report_damage(
                f"{len(lost)} held spans or records are missing or damaged. Receipts name them"
            )
            self._fail(lost, now)

    def _accept(self, signal: Signal, entry: Entry, items: int, *, relay: bool) -> None:
        self.resends.add(entry.digest)
        self.totals.accepted[signal] += items
        self.totals.accepted_bytes[signal] += len(entry.body)
        if relay and items:
            self._queue(signal, entry.body, items, entry.route)

    def _archive(self, entry: Entry, items: list[Item]) -> None:
        time = self.head.unix_time + entry.time - self.head.time
        label = label_items(SIGNALS[entry.kind], items, time)
        self.lanes[ARCHIVE].append(encode_arrival(label, entry.body), 1)

    def _receipt_failures(self, delivered: Delivered, route: str, now: float) -> None:
        try:
            items = self.readers.of(Signal(delivered.lane)).read(delivered.failed_spans, route)
        except BadInputError:  # The disk damaged it, so nothing can be said about its runs.
            return
        if delivered.cut:
            items[0].cut_values, items[0].cut_bytes = delivered.cut
            self.emit(self.budget.note_cut(items[0], now), now)
        self._fail([] if delivered.cut else items, now)

    def _fail(self, items: list[Item], now: float) -> None:
        self.emit(self.budget.fail(items, Reason.EXPORT_FAILED, now), now)
        self.emit(self.budget.report_failures(now), now)

    def _queue(self, signal: Signal, request: bytes, items: int, route: str) -> None:
        # Cut here and not only when sending, so that a crash repeats one batch at the most.
        for piece in cut(request, self.head.max_batch_bytes):
            count = items if piece is request else count_items(piece)
            self.lanes[signal].append(piece, count, route)
        self.totals.forwarded[signal] += items
