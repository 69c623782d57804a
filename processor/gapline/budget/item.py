"""A span or a log record as the budget sees it, whether it came as bytes or as an SDK object."""

from typing import TYPE_CHECKING, Any, Final, final

from mypy_extensions import i64

from gapline import marks
from gapline.budget.receipt import LOGS, TRACES, Receipt
from gapline.conventions import kind
from gapline.conventions.turns import ModelSpan
from gapline.fingerprints import fingerprint_of

if TYPE_CHECKING:
    from gapline.budget.lineage import Lineage
    from gapline.budget.queue import Queue

LONGEST_NAME: Final = 256
ITEM_OVERHEAD: Final = 450  # roughly what a held item takes in memory, besides its payload


@final
class Name:
    """Shared by the spans and events that have it. `text` is all that is ever remembered of it."""

    def __init__(self, text: bytes) -> None:
        self.key = fingerprint_of(text)
        is_long = len(text) > LONGEST_NAME
        self.text = text[:LONGEST_NAME].decode(errors="ignore").encode() if is_long else text
        self.is_telling = False  # whether a rule or a convention looks for it
        self.is_of_an_event = False  # if a log record has it


@final
class Origin:
    """A resource and a scope, which only an adapter opens, and what they mean for the budget."""

    def __init__(self, resource: Any, scope: Any, key: i64, size: i64) -> None:
        self.resource = resource
        self.scope = scope
        self.key = key  # equal for equal origins
        self.size = size  # encoded
        self.route = ""  # where the request asked to go; what is of one route is sent together
        self.is_of_records = False  # as opposed to spans
        self.is_exempt = False  # known only of records
        self.service = ""
        self.scope_name = ""
        self.scope_key: i64 = 0
        self.profile = ""  # which limits apply
        self.run_id: str | None = None

    def signal(self) -> str:
        return LOGS if self.is_of_records else TRACES


class Unit:
    """What can give way: a span, or some of its events."""

    def __init__(self, name: Name) -> None:
        self.name = name
        self.traits: i64 = 0  # see conventions.kind
        self.error_type: i64 = 0
        self.call_id = b""
        self.start: i64 = 0
        self.end: i64 = 0
        self.size: i64 = 0  # encoded bytes; a span's include its events, its origin and its marks
        self.saving: i64 = 0  # what references are expected to take out, and `size` leaves out
        self.folded: i64 = 0  # how many more events it stands for, if it is a reference

        self.rank: i64 = 0
        self.number: i64 = 0  # rises with arrival, within one queue
        self.is_held = False
        self.is_in_line = False

    def has(self, traits: i64) -> bool:
        """Whether it has any of them."""
        return self.traits & traits != 0


@final
class Events(Unit):
    """Consecutive events of one span that are alike, such as the chunks of a stream.

    Of the span's events, those from `first` up to `stop` are these, as far as they are kept.
    """

    def __init__(self, name: Name, first: i64) -> None:
        super().__init__(name)
        self.first = first
        self.stop = first + 1
        self.span: Item | None = None  # while they are held

    def count(self) -> i64:
        return self.stop - self.first

    def split_off(self, count: i64) -> "Events":
        """Make the first `count` of them a unit of their own."""
        front = Events(self.name, self.first)
        front.traits, front.error_type, front.call_id = self.traits, self.error_type, self.call_id
        front.start, front.end = self.start, self.end
        front.stop = self.first = self.first + count
        return front


NO_EVENTS: Final[list[Events]] = []
NO_CONTEXT: Final[dict[str, str | int]] = {}
_NO_NAME: Final = Name(b"")


@final
class Item(Unit):
    """A span. Ids are its 8 bytes as a signed big-endian number, and 0 means none.

    A log record is to the budget a span with no id, no parent and no events, that is no top span.
    """

    def __init__(self, payload: Any, origin: Origin) -> None:
        super().__init__(_NO_NAME)
        self._payload = payload
        self.lent_at: i64 = 0  # see `lent_item`
        self.origin = origin
        self.trace_id = b""
        self.id: i64 = 0
        self.parent: i64 = 0
        self.has_remote_parent = False
        self.run_id = origin.run_id  # set when an attribute, not the trace, names its run
        self.digest: i64 = 0  # of its content, by which a resend is known
        self.weight: i64 = 0  # of its payload, in memory
        self.events = NO_EVENTS
        self.event_count: i64 = 0  # in its payload
        self.dropped_events: i64 = 0  # lost before gapline, and not reported by an earlier stage
        self.usage: ModelSpan | None = None
        self.context = NO_CONTEXT

        # The rest is the budget's to write.
        self.position: i64 = 0  # among the arrivals of its run, from 1
        self.slots: i64 = 1  # for itself and the events that it keeps
        self.ordinal: i64 = 0  # 0 on a span that passes unbudgeted
        self.has_gaps = False  # a top span that leaves after a loss
        self.longest_value: i64 = 0  # 0 until its values have been cut
        self.cut_values: i64 = 0
        self.cut_bytes: i64 = 0
        self.spared_cuts: i64 = 0  # a bit for each round that it sat out in the ending
        self.is_folded = False
        self.arrived_at = 0.0
        self.seats: i64 = 0  # in the ending
        self.output: Events | None = None
        self.exception: Events | None = None
        self.lineage: Lineage | None = None
        self.row: i64 = 0  # where its lineage had it last
        self.parent_row: i64 = 0
        self.queue: Queue | None = None
        self.stored_in: i64 = 0  # the spool's file with its payload, if any
        self.stored_at: i64 = 0

    @property
    def payload(self) -> Any:
        """For the adapter, unless it is Synthetic. None while on disk."""
        self.copy_lent_payload()
        return self._payload

    @payload.setter
    def payload(self, payload: Any) -> None:
        self._payload, self.lent_at = payload, 0

    def copy_lent_payload(self) -> None:
        """An item that is held must not keep its whole request in memory."""
        if self.lent_at:
            request: bytes = self._payload
            self.payload = request[self.lent_at : self.lent_at + self.weight]

    def is_top(self) -> bool:
        return (self.parent == 0 or self.has_remote_parent) and not self.origin.is_of_records

    def was_held(self) -> bool:
        return self.number != 0

    def run_label(self) -> tuple[str | bytes, bool]:
        """Equal for the items of one run's budget."""
        return self.run_id or self.trace_id, self.origin.is_of_records

    def is_own_receipt(self) -> bool:
        """Or its usage span. Those leave under gapline's scope."""
        return self.has(kind.RECEIPT) and isinstance(self.payload, Synthetic)

    def marks(self) -> dict[str, str | int]:
        """The attributes that it gains on leaving, besides its ordinal."""
        added: dict[str, str | int] = {}
        payload = self.payload
        names_its_run = isinstance(payload, Synthetic) and payload.receipt is not None
        if self.run_id and not names_its_run:
            added[marks.RUN_ID] = self.run_id
        if self.cut_values:
            added[marks.CUT_VALUES] = self.cut_values
        if self.has_gaps:
            added[marks.HAS_GAPS] = True
        if self.origin.scope_name == marks.LANGFUSE_SCOPE and not self.is_own_receipt():
            shown = added | ({marks.STAND_IN: True} if self.has(kind.STAND_IN) else {})
            added |= {
                marks.for_langfuse(key): value
                for key, value in shown.items()
                if key != marks.RUN_ID
            }
        return added

    def has_marks(self) -> bool:
        is_edited = self.cut_values != 0 or self.has_gaps
        return is_edited or self.run_id is not None or self.has(kind.MARKED | kind.STAND_IN)

    def count_with(self, traits: i64) -> i64:
        """How many of itself and the events that it keeps have any of these traits."""
        count: i64 = 1 if self.has(traits) else 0
        for events in self.events:
            count += events.count() if events.has(traits) else i64(0)
        return count

    def event_traits(self) -> list[int]:
        """Of each event that it keeps."""
        traits: list[int] = []
        for events in self.events:
            traits += [int(events.traits)] * events.count()
        return traits

    def forget_trimmed_events(self) -> None:
        """They have been taken out of its payload."""
        self.event_count = 0
        for events in self.events:
            count = events.count()
            events.first, events.stop = self.event_count, self.event_count + count
            self.event_count += count

    def kept_event_count(self) -> i64:
        kept: i64 = 0
        for events in self.events:
            kept += events.count()
        return kept

    def trimmed_events(self) -> i64:
        """How many of the events in its payload must not leave."""
        return self.event_count - self.kept_event_count()


@final
class Synthetic:
    """The payload of a span that gapline made: a receipt, its usage span, or a stand-in."""

    def __init__(self, attributes: dict[str, str | int], receipt: Receipt | None = None) -> None:
        self.attributes = attributes
        self.receipt = receipt


def lent_item(request: bytes, start: i64, end: i64, origin: Origin) -> Item:
    """Its payload stays in its request until it is wanted, which is never if it is omitted."""
    item = Item(request, origin)
    item.lent_at, item.weight, item.size = start, end - start, end - start
    return item


def receipts_among(items: list[Item]) -> list[Receipt]:
    found: list[Receipt] = []
    for item in items:
        payload = item.payload
        if isinstance(payload, Synthetic) and payload.receipt is not None:
            found.append(payload.receipt)
    return found


def id_bytes(span_id: int) -> bytes:
    return span_id.to_bytes(8, "big", signed=True)


def id_number(span_id: bytes) -> int:
    return int.from_bytes(span_id, "big", signed=True)
