"""Where receivers, delivery threads and the clock meet the durable stage, one at a time."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Iterator

import msgspec

from gapline.errors import BusyError
from gapline.otlp.signals import Signal
from gapline.service.durable import DISK_ERRORS, DurableStage
from gapline.service.stage import KINDS, LANES, Delivered, Stage
from gapline.settings.model import Settings
from gapline.settings.types import MIB
from gapline.spool.journal import Entry, Kind
from gapline.spool.outbox import Batch

logger = logging.getLogger(__name__)

# Small requests wait this long for company, unless this much has gathered.
LINGER_SECONDS = 0.05
WORTH_SENDING_BYTES = 1 * MIB

MOST_JOURNAL_BYTES = 256 * MIB
MOST_OUTPUT_IN_MEMORY = 32 * MIB
CHEAP_CHECKPOINT_BYTES = 1 * MIB
LONGEST_EPOCH_SECONDS = 10


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self._spool = settings.spool
        self._batch_bytes = settings.export.max_batch_bytes
        self._durable = DurableStage(settings)
        self._lock = threading.Lock()
        self._arrivals = {lane: threading.Condition(self._lock) for lane in LANES}
        self._awaited_bytes = dict.fromkeys(LANES, 0)  # by each lane's thread; 0 while it works
        self._stopping = False
        self._size_at_last_tick = 0
        self._disk_problem: str | None = None
        self._journal_has_gap = False
        self._refused_at = -float("inf")
        self.resent: Counter[Signal] = Counter()
        self.refused_spans = 0

    def admit(self, signal: Signal, request: bytes) -> None:
        """Return once the request is in the journal. Raises BadInputError or BusyError."""
        with self._lock:
            durable, stage = self._durable, self._durable.stage
            entry = Entry.of(KINDS[signal], durable.now(), request)
            if entry.digest in stage.resends:
                self.resent[signal] += 1
                return
            spans = stage.decode(entry)
            try:
                self._make_room(signal, len(request))
                durable.commit(entry, spans, sync=self._spool.sync_before_ack)
            except (BusyError, *DISK_ERRORS) as error:
                self.refused_spans += len(spans)
                self._refused_at = entry.time
                raise self._refusal(error) from None
            self._wake()

    def tick(self) -> None:
        """Call about once a second. What was acknowledged before is on the disk afterwards."""
        with self._lock, self._noting_disk_errors():
            durable, now = self._durable, self._durable.now()
            durable.stage.resends.expire(before=now - self._spool.resend_window)
            if self._checkpoint_is_due(now):
                self._checkpoint()
            if durable.stage.budget.is_due(now):
                durable.commit(Entry.of(Kind.TICK, now), [])
                self._wake()
            has_grown = durable.journal.size != self._size_at_last_tick
            self._size_at_last_tick = durable.journal.size
        if not self._disk_problem and has_grown:
            with self._noting_disk_errors():
                durable.journal.sync()

    def settle_all(self) -> None:
        with self._lock:
            self._record(Entry.of(Kind.SETTLE_ALL, self._durable.now()))

    def next_batch(self, lane: str) -> Batch | None:
        """Wait for something to deliver. None once `stop_batches` has been called."""
        with self._lock:
            self._wait_for(lane, 1, None)
            self._wait_for(lane, min(WORTH_SENDING_BYTES, self._batch_bytes), LINGER_SECONDS)
            if self._stopping:
                return None
            return self._durable.stage.lanes[lane].next_batch(self._batch_bytes)

    def delivered(self, lane: str, batch: Batch, failed_spans: bytes) -> None:
        body = msgspec.msgpack.encode(Delivered(str(lane), batch.end, failed_spans))
        with self._lock:
            self._record(Entry.of(Kind.DELIVERED, self._durable.now(), body))

    def stop_batches(self) -> None:
        with self._lock:
            self._stopping = True
            for arrival in self._arrivals.values():
                arrival.notify_all()

    def close(self) -> None:
        with self._lock:
            with self._noting_disk_errors():
                self._checkpoint()
            self._durable.close()

    @contextlib.contextmanager
    def inspect(self) -> Iterator[Stage]:
        with self._lock:
            yield self._durable.stage

    @property
    def journal_bytes(self) -> int:
        return self._durable.journal.size

    def problem(self) -> str | None:
        """Why traces are being refused, if they are."""
        waiting = sum(lane.waiting_bytes for lane in self._durable.stage.lanes.values())
        just_refused = self._durable.now() - self._refused_at < LONGEST_EPOCH_SECONDS
        is_full = just_refused and waiting > self._spool.max_bytes // 2
        return self._disk_problem or ("the spool is full" if is_full else None)

    def _make_room(self, signal: Signal, size: int) -> None:
        lanes, most = self._durable.stage.lanes, self._spool.max_bytes
        waiting = in_memory = 0
        for lane in lanes.values():
            waiting += lane.waiting_bytes
            in_memory += lane.memory_bytes
        # Metrics and logs get a quarter each, so that they cannot crowd out traces.
        own, share = lanes[signal].waiting_bytes, most if signal is Signal.TRACES else most // 4
        if own and (waiting + size > most or own + size > share):
            raise BusyError(f"the spool is full: {own} bytes of {signal} wait for the back end")
        if self._journal_has_gap:
            raise BusyError(self._disk_problem)
        if in_memory > MOST_OUTPUT_IN_MEMORY or self.journal_bytes > min(MOST_JOURNAL_BYTES, most):
            self._checkpoint()

    def _checkpoint_is_due(self, now: float) -> bool:
        """A checkpoint spares syncing the journal, and is worth it when it writes less."""
        durable, size = self._durable, self.journal_bytes
        if self._disk_problem or size > max(durable.checkpoint_bytes, CHEAP_CHECKPOINT_BYTES):
            return True
        is_quiet = size == self._size_at_last_tick
        is_cheap = durable.checkpoint_bytes <= CHEAP_CHECKPOINT_BYTES
        is_old = now - durable.stage.head.time >= LONGEST_EPOCH_SECONDS
        return size > 0 and (is_old or (is_quiet and is_cheap))

    def _checkpoint(self) -> None:
        self._durable.checkpoint()
        self._size_at_last_tick = 0
        self._disk_problem, self._journal_has_gap = None, False

    def _record(self, entry: Entry) -> None:
        """Apply what cannot be refused. On a full disk, delivering is what makes room again."""
        if not self._journal_has_gap:
            try:
                self._durable.commit(entry, [])
            except DISK_ERRORS as error:
                self._refusal(error)
                self._journal_has_gap = True
        if self._journal_has_gap:
            self._durable.stage.apply(entry, [])
        self._wake()

    def _refusal(self, error: Exception) -> BusyError:
        if not isinstance(error, BusyError):
            self._disk_problem = f"cannot write to the state directory: {error}"
            error = BusyError(self._disk_problem)
        logger.error("Refusing requests, for senders to retry: %s", error)
        return error

    @contextlib.contextmanager
    def _noting_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except DISK_ERRORS as error:
            self._refusal(error)

    def _wait_for(self, lane: str, size: int, timeout: float | None) -> None:
        self._awaited_bytes[lane] = size
        self._arrivals[lane].wait_for(
            lambda: self._stopping or self._durable.stage.lanes[lane].waiting_bytes >= size, timeout
        )
        self._awaited_bytes[lane] = 0

    def _wake(self) -> None:
        # Only when a thread has what it waits for: waking it for each small request is costly.
        for name, lane in self._durable.stage.lanes.items():
            if 0 < self._awaited_bytes[name] <= lane.waiting_bytes:
                self._awaited_bytes[name] = 0
                self._arrivals[name].notify()
