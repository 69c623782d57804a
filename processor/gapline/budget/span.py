"""A span as the budget sees it, whether it came as wire bytes or as an SDK object."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Protocol

from msgspec import Struct

from gapline.budget.receipt import Receipt
from gapline.conventions.table import Weight

# The kind of a span or span event is one letter, so that a span's events are one string and
# counting or trimming 128 of them is one call.
FRAGMENT: Final = "f"
OTHER: Final = "o"
MESSAGE: Final = "m"
ERROR: Final = "e"
KEEP: Final = "k"
STAND_IN: Final = "s"
RECEIPT: Final = "r"
BUNDLE: Final = "b"
# An event's letter turns upper case once it has a slot for good, or into one of these.
TRIMMED_FRAGMENT: Final = "-"
TRIMMED_OTHER: Final = "_"
TRIMMED: Final = TRIMMED_FRAGMENT + TRIMMED_OTHER


class Span(Struct, gc=False, omit_defaults=True):
    payload: Any  # the span itself, which only its Medium opens; or Made
    trace_id: bytes
    id: bytes
    parent: bytes
    name: bytes
    start: int
    end: int
    origin: Any  # its resource and scope, equally opaque, and hashable
    size: int = 0  # encoded bytes, with its origin
    kind: str = OTHER
    profile: str = ""  # which limits apply; see limits.Profiles
    run_id: str | None = None  # set when an attribute, not the trace, names its run
    events: str = ""
    event_names: Sequence[bytes] = ()
    remote_parent: bool = False
    dropped_events: int = 0  # lost before gapline, and not reported by an earlier stage
    marked_upstream: bool = False  # it arrived with an earlier stage's ordinal or run id

    # The rest is the budget's to write.
    slots: int = 1  # how many it still needs for itself and its events
    secured: bool = False  # whether it already has the slot for itself
    shortened: bool = False  # whether it has been through the cut that `bytes` makes
    cut_values: int = 0
    cut_bytes: int = 0
    ordinal: int = 0  # 0 on a span that passes unbudgeted


class Bundle(Span, kw_only=True):
    """Consecutive spans of one trace and origin that no rule singles out.

    None is a fragment or has events, marks or a remote parent, and only the last can be a root. If
    they all fit they are forwarded as one, which spares an object for each; if not, unpacked.
    `slots` is their number, and `id`, `parent` and `ordinal` are those of the last.
    """

    ids: list[bytes]
    parents: Collection[bytes]  # each once
    unpack: Callable[[], list[Span]]


def count_spans(spans: Iterable[Span]) -> int:
    return sum([span.slots if span.kind == BUNDLE else 1 for span in spans])


_STAYING = bytes(chr(code) not in TRIMMED for code in range(256))
_GOING = bytes(chr(code) in TRIMMED for code in range(256))


def staying(span: Span) -> bytes:
    """For `itertools.compress`: a true value for each event that is not marked to go."""
    return span.events.encode().translate(_STAYING)


def going(span: Span) -> bytes:
    return span.events.encode().translate(_GOING)


@dataclass(frozen=True, slots=True)
class Made:
    """The payload of a span that gapline made: a receipt or a stand-in."""

    attributes: dict[str, str | int]
    receipt: Receipt | None = None


def receipts_among(spans: Iterable[Span]) -> list[Receipt]:
    made = [span.payload for span in spans if type(span.payload) is Made]
    return [payload.receipt for payload in made if payload.receipt]


@dataclass(slots=True)
class Detail:
    """What a receipt says of omitted events that only their content can tell."""

    model_turns: int = 0
    input_tokens: list[int] = field(default_factory=list)
    output_tokens: list[int] = field(default_factory=list)
    call_ids: list[str] = field(default_factory=list)
    times: list[int] = field(default_factory=list)

    def add(self, weight: Weight) -> None:
        self.model_turns += weight.model_turns
        self.input_tokens += weight.input_tokens
        self.output_tokens += weight.output_tokens
        self.call_ids += weight.call_ids


class Medium(Protocol):
    """Opens payloads for the budget, which asks only about spans that lose something."""

    def describe(self, spans: Sequence[Span]) -> Detail:
        """The model turns, tokens and call ids in these spans and in their events."""

    def trim(self, span: Span) -> Detail:
        """Remove the events marked TRIMMED, add them to the span's dropped count, update
        `payload` and `size`, and give those events' call ids and first and last time."""

    def cut(self, span: Span, longest: int) -> None:
        """Cut string values to `longest` bytes, and update `payload`, `size` and `cut_*`."""

    def own_origin(self, origin: Any) -> Any:
        """The same resource with gapline's scope, for a receipt."""

    def origin_size(self, origin: Any) -> int:
        """The encoded bytes of a resource and scope."""
