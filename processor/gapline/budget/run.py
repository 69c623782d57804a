"""A run's life. Every change of phase is in this file.

                      a root that later spans outlive
        RUNNING  ----------------------------------------->  CLOSING
         |    ^                                                 |
  settle |    | a span                                          | any settle, or a second of
         v    |                                                 | quiet with no parent to come
    PAUSED or FINISHED  <---------------------------------------+

A settled run is FINISHED if its top span has come and it holds nothing, and otherwise PAUSED.

A run's log records are a `Run` of their own. No top span will end it, so it awaits none: it is
FINISHED when it has settled, and a busy gateway's sessions do not crowd out its traces.
"""

from enum import Enum
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline.budget.item import Item
from gapline.budget.lineage import Lineage
from gapline.budget.receipt import LOGS, TRACES, Trigger
from gapline.budget.registry import Record
from gapline.budget.window import Window
from gapline.conventions import kind

TRACE_ID_BYTES: Final = 16
LONG_SILENCE_SECONDS: Final = 3600.0
CLOSING_SECONDS: Final = 1.0
_MOST_TURNS_PACKED: Final = 64
# Each is a byte longer than a trace id, so that no name can pass for one.
_NAMED: Final = b"run.attributes/v="
_RECORDS: Final = b"log.records/trace"
_NAMED_RECORDS: Final = b"log.records/name="
_NO_TRACE: Final = bytes(TRACE_ID_BYTES)


class Phase(Enum):
    RUNNING = 0
    CLOSING = 1
    PAUSED = 2
    FINISHED = 3


@final
class Settle:
    """A cause to settle. A final one has a renewal of its own, and so always sends the ending."""

    def __init__(self, trigger: Trigger, *, is_final: bool) -> None:
        self.trigger: Final = trigger
        self.is_final = is_final


ROOT: Final = Settle(Trigger.ROOT, is_final=True)
REMOTE_TOP: Final = Settle(Trigger.ROOT, is_final=False)  # only probably the end
IDLE: Final = Settle(Trigger.IDLE, is_final=False)
LONG_SILENCE: Final = Settle(Trigger.IDLE, is_final=True)
FLUSH: Final = Settle(Trigger.SHUTDOWN, is_final=False)
SHUTDOWN: Final = Settle(Trigger.SHUTDOWN, is_final=True)
FORGOTTEN: Final = Settle(Trigger.EVICTED, is_final=True)


@final
@mypyc_attr(acyclic=True)
class Run(Record):
    def __init__(self, key: bytes, profile: str, window: Window) -> None:
        super().__init__(key)
        self.window: Final = window
        self.is_trace = len(key) == TRACE_ID_BYTES  # and of its spans, so that a root ends it
        self.is_of_records = not (self.is_trace or key.startswith(_NAMED))
        is_named = not (self.is_trace or key.startswith(_RECORDS))
        self.name = key[len(_NAMED) :].decode() if is_named else None
        self.profile = profile
        self.phase = Phase.FINISHED
        self.service = ""  # of its first span
        self.started_at = 0.0
        self.seen_at = 0.0
        self.report_at = 0.0
        self.interims = 0
        self.traces: dict[bytes, None] = {}  # that a named run has used since it last reported
        self.has_top = self.is_of_records
        self.was_settled_by_top = False  # at a time when that made a difference
        self.was_settled_by_root = False

        # Within one request.
        self._top: Item | None = None
        self._outlives_root = False

    def id(self) -> str:
        """As receipts give it."""
        return self.key[-TRACE_ID_BYTES:].hex() if self.name is None else self.name

    def signal(self) -> str:
        return LOGS if self.is_of_records else TRACES

    def extent(self) -> i64:
        return self.window.accounts.events_arrived

    def can_be_packed(self) -> bool:
        shortener, usage = self.window.shortener, self.window.accounts.usage
        if self.has_timers() or (shortener is not None and shortener.memory()):
            return False
        return usage is None or len(usage.spans) <= _MOST_TURNS_PACKED

    def has_timers(self) -> bool:
        """Whether it waits for more than the idle timeout."""
        return self.has_unfinished_business() or self.phase is Phase.CLOSING

    def is_live(self) -> bool:
        return self.phase is Phase.RUNNING or self.phase is Phase.CLOSING

    def has_unfinished_business(self) -> bool:
        return self.window.queue is not None or len(self.window.accounts.tallies) > 0

    def forget_history(self) -> None:
        """Its next turn is sent whole."""
        if self.window.shortener is not None:
            self.window.shortener.forget()

    def wake(self, now: float) -> None:
        self.seen_at = now
        if self.phase is not Phase.CLOSING:
            self.phase = Phase.RUNNING

    def enter(self, item: Item) -> None:
        """Items of this one's trace are about to arrive, and the next receipt belongs there."""
        accounts, most = self.window.accounts, self.window.limits.slots
        if self.is_of_records:
            accounts.anchor_trace = item.trace_id or accounts.anchor_trace
        elif not self.is_trace and item.trace_id not in self.traces:
            self.traces[item.trace_id] = None
            if len(self.traces) > 2 * most:
                self.traces = dict.fromkeys(list(self.traces)[-most:])
            accounts.anchor_is_top &= accounts.anchor_trace == item.trace_id

    def note_span(self, item: Item) -> None:
        top = self._top
        if top is not None and not top.parent:
            self._outlives_root |= item.end > top.end and not item.has(kind.RECEIPT | kind.STAND_IN)
        elif item.is_top():
            self._top = item

    def after_request(self, lineage: Lineage | None) -> Settle | None:
        """A root ends a trace's run. So does a remote parent's child, if no other parent is due.

        A server sees one trace as many top spans. If each could settle a run that holds spans,
        none would be left to rank, and every omitted span would get a receipt of its own.
        """
        if self.is_of_records and self.name is None and not self.has_unfinished_business():
            self.phase = Phase.FINISHED  # or every request that logs an event would be a live run
        top, outlives_root = self._top, self._outlives_root
        self._top, self._outlives_root = None, False
        if top is None or lineage is None or (top.parent and lineage.unseen):
            return None
        self.has_top = True
        if self.phase is Phase.CLOSING or (
            self.was_settled_by_root and self.has_unfinished_business()
        ):
            return None
        if outlives_root:
            self.phase = Phase.CLOSING
            return None
        if top.parent and self.was_settled_by_top and self.has_unfinished_business():
            return None
        return REMOTE_TOP if top.parent else ROOT

    def after_silence(self, now: float, idle_timeout: float, has_unseen: bool) -> Settle | None:
        silence = now - self.seen_at
        if self.phase is Phase.CLOSING and silence >= CLOSING_SECONDS and not has_unseen:
            return ROOT
        if silence >= max(idle_timeout, LONG_SILENCE_SECONDS) and self.window.queue is not None:
            return LONG_SILENCE
        return IDLE if self.is_live() and silence >= idle_timeout else None

    def settle(self, cause: Settle) -> Trigger:
        if self.phase is Phase.CLOSING:
            cause = ROOT
        if self.has_unfinished_business():
            self.was_settled_by_top |= cause is REMOTE_TOP
            self.was_settled_by_root |= cause is ROOT
            self.window.settle(cause.is_final, cause.is_final or cause is REMOTE_TOP)
        is_finished = self.has_top and self.window.queue is None
        self.phase, self.report_at = Phase.FINISHED if is_finished else Phase.PAUSED, 0.0
        return cause.trigger


def is_trace_id(trace_id: bytes) -> bool:
    return len(trace_id) == TRACE_ID_BYTES and trace_id != _NO_TRACE


def run_key(item: Item, is_exempt: bool) -> bytes | None:
    """None for what belongs to no run, such as a span with no valid trace id."""
    name = None if item.run_id is None or is_exempt else item.run_id.encode(errors="replace")
    if item.origin.is_of_records:
        if item.has(kind.PASSES):
            return None
        return _RECORDS + item.trace_id if name is None else _NAMED_RECORDS + name
    if not is_trace_id(item.trace_id):
        return None
    return item.trace_id if name is None else _NAMED + name
