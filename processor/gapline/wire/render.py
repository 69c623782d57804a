"""Joining the items that leave into requests, in their order, each with its marks appended."""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, final

from librt.strings import BytesWriter, write_i64_le
from mypy_extensions import i64

from gapline import marks
from gapline.budget.item import Item, Origin, Synthetic, id_bytes
from gapline.conventions import kind
from gapline.history.repeats import Repetition
from gapline.otlp.framing import framed, header
from gapline.otlp.signals import Signal
from gapline.wire import edit, record_content, tags
from gapline.wire.attributes import encode_attribute

Load = Callable[[Item], bytes | None]
"""Gives the payload of a span that waited on disk, or None if it is lost."""

_KIND_INTERNAL: Final = 1
_OWN_SCOPE: Final = framed(tags.SCOPE, framed(tags.SCOPE_NAME, marks.SCOPE.encode()))
_FRAMING: Final = 6  # the most that a tag and a length take
_HUGE_ENVELOPE: Final = 64 << 10
_READY_MADE: Final = 2048
_HEADERS: Final = [header(tags.ITEM, size) for size in range(_READY_MADE)]
_ORDINALS: Final = [b"", *(encode_attribute(marks.ORDINAL, n) for n in range(1, _READY_MADE))]
_RECORD_ORDINALS: Final = [each and bytes([tags.RECORD_ATTRIBUTE]) + each[1:] for each in _ORDINALS]


class Rendered(NamedTuple):
    request: bytes
    items: int
    route: str
    signal: Signal


def render(items: list[Item], max_bytes: i64, load: Load | None = None) -> Iterator[Rendered]:
    """Requests of up to `max_bytes`, each of one signal and route. A larger item comes alone.

    Nothing is regrouped: each change of resource or scope starts a new group. Each item's
    `size` becomes that of its span or record as it was sent.
    """
    request, marker = _Request(), _RecordMarker()
    for item in items:
        payload = load(item) if item.payload is None and load is not None else item.payload
        if payload is None:
            continue
        is_record = item.origin.is_of_records
        span = marker.marked(item, payload) if is_record else _edited(item, payload)
        scope = _OWN_SCOPE if item.is_own_receipt() else item.origin.scope
        ordinal = item.ordinal
        if ordinal < _READY_MADE:
            mark = _RECORD_ORDINALS[ordinal] if is_record else _ORDINALS[ordinal]
        else:
            tag = tags.RECORD_ATTRIBUTE if is_record else tags.ATTRIBUTE
            mark = encode_attribute(marks.ORDINAL, ordinal, tag)
        if not request.has_room(item.origin, len(scope) + len(span) + len(mark), max_bytes):
            yield request.finish()
            request = _Request()
        request.add(item.origin, scope, span, mark)
        item.size = len(span) + len(mark)
    if request.spans:
        yield request.finish()


@final
class _Request:
    """A group's length is written when the group closes, into a place kept for it."""

    def __init__(self) -> None:
        self.spans: i64 = 0
        self._route = ""
        self._is_of_records = False
        self._pieces: list[bytes] = []
        self._size: i64 = 0
        self._resource = b""
        self._resource_place: i64 = -1
        self._resource_start: i64 = 0
        self._scope = b""
        self._scope_place: i64 = -1
        self._scope_start: i64 = 0

    def has_room(self, origin: Origin, size: i64, max_bytes: i64) -> bool:
        resource: bytes = origin.resource
        envelope = len(resource) + len(self._scope)
        if envelope > _HUGE_ENVELOPE:  # Repeating it for every few spans would multiply the output.
            max_bytes = max(max_bytes, 2 * envelope)
        size += 0 if resource == self._resource else len(resource)
        fits = self._size + size + 5 * _FRAMING <= max_bytes
        is_alike = origin.route == self._route and origin.is_of_records == self._is_of_records
        return not self.spans or (fits and is_alike)

    def add(self, origin: Origin, scope: bytes, span: bytes, mark: bytes) -> None:
        resource: bytes = origin.resource
        self._route, self._is_of_records = origin.route, origin.is_of_records
        if not self.spans or (resource is not self._resource and resource != self._resource):
            self._close_resource()
            self._resource, self._resource_start = resource, self._size
            self._resource_place = self._open(resource)
        if self._scope_place < 0 or (scope is not self._scope and scope != self._scope):
            self._close_scope()
            self._scope, self._scope_start = scope, self._size
            self._scope_place = self._open(scope)
        size = len(span) + len(mark)
        self._append(_HEADERS[size] if size < _READY_MADE else header(tags.ITEM, size))
        self._append(span)
        self._append(mark)
        self.spans += 1

    def finish(self) -> Rendered:
        self._close_resource()
        signal = Signal.LOGS if self._is_of_records else Signal.TRACES
        return Rendered(b"".join(self._pieces), self.spans, self._route, signal)

    def _append(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)

    def _open(self, envelope: bytes) -> i64:
        self._append(b"")
        self._append(envelope)
        return len(self._pieces) - 2

    def _close_scope(self) -> None:
        self._close(tags.SCOPE_GROUP, self._scope_place, self._scope_start)
        self._scope_place = -1

    def _close_resource(self) -> None:
        self._close_scope()
        self._close(tags.RESOURCE_GROUP, self._resource_place, self._resource_start)

    def _close(self, tag: i64, place: i64, start: i64) -> None:
        if place >= 0:
            self._pieces[place] = header(tag, self._size - start)
            self._size += len(self._pieces[place])


@final
class _RecordMarker:
    """Nearly every record gains its run's id, which is encoded once for a row of them."""

    def __init__(self) -> None:
        self._run_id = ""
        self._mark = b""

    def marked(self, item: Item, payload: bytes | Synthetic | Repetition) -> bytes:
        """With every mark but the ordinal."""
        if isinstance(payload, Synthetic):
            return record_content.encode_receipt(item, payload)
        if isinstance(payload, Repetition):
            record = record_content.encode_reference(item, payload)
        else:
            record = payload
        if item.ordinal and item.has(kind.MARKED):
            stale = [marks.RUN_ID] if item.run_id else []
            record = edit.without_upstream_marks(record, stale, tags.RECORD_ATTRIBUTE)
        run_id = item.run_id
        if not item.ordinal or not run_id:
            return record
        if run_id != self._run_id:
            self._run_id = run_id
            self._mark = encode_attribute(marks.RUN_ID, run_id, tags.RECORD_ATTRIBUTE)
        return record + self._mark


def _edited(item: Item, payload: bytes | Synthetic) -> bytes:
    """With every mark but the ordinal."""
    if isinstance(payload, Synthetic):
        span = _encode_synthetic(item, payload)
    elif item.ordinal and item.event_count and item.trimmed_events():
        span = edit.without_trimmed_events(item, payload)
    else:
        span = payload
    if not item.ordinal or not item.has_marks():
        return span
    added = item.marks()
    if item.has(kind.MARKED):
        span = edit.without_upstream_marks(span, list(added), tags.ATTRIBUTE)
    return span + b"".join([encode_attribute(key, value) for key, value in added.items()])


def _encode_synthetic(item: Item, span: Synthetic) -> bytes:
    writer = BytesWriter()
    writer.write(framed(tags.TRACE_ID, item.trace_id))
    writer.write(framed(tags.SPAN_ID, id_bytes(item.id)))
    if item.parent:
        writer.write(framed(tags.PARENT_ID, id_bytes(item.parent)))
    writer.write(framed(tags.NAME, item.name.text))
    writer.write(header(tags.KIND, _KIND_INTERNAL))
    writer.append(tags.START)
    write_i64_le(writer, item.start)
    writer.append(tags.END)
    write_i64_le(writer, item.end)
    for key, value in span.attributes.items():
        writer.write(encode_attribute(key, value))
    return writer.getvalue()
