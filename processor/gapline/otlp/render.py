"""Joining spans that leave into one request, in their order, each with its marks appended."""

from collections.abc import Iterable
from itertools import groupby
from operator import add, attrgetter

from gapline import marks
from gapline.budget.span import BUNDLE, RECEIPT, Made, Span
from gapline.otlp import origins
from gapline.otlp.attributes import encode_attributes
from gapline.otlp.memo import Memo
from gapline.otlp.schema import define
from gapline.otlp.surgery import without_upstream_marks
from gapline.otlp.wire import FIRST_FIELD, SECOND_FIELD, VARINT

_KIND_INTERNAL = 1
_MadeSpan = define(
    Span={
        "trace_id": (1, "bytes"),
        "id": (2, "bytes"),
        "parent": (4, "bytes"),
        "name": (5, "bytes"),
        "kind": (6, "int32"),
        "start": (7, "fixed64"),
        "end": (8, "fixed64"),
    }
)["Span"]

_headers: Memo[int, bytes] = Memo(lambda size: SECOND_FIELD + VARINT[size], 4096)
_ordinals: Memo[int, bytes] = Memo(
    lambda ordinal: encode_attributes({marks.ORDINAL: ordinal}) if ordinal else b"", 16384
)
_marks: Memo[tuple[str, str | int], bytes] = Memo(lambda mark: encode_attributes(dict([mark])), 256)
_origin_parts = Memo(origins.parts, 512)


def render(spans: Iterable[Span]) -> bytes:
    """Nothing is regrouped: each change of origin starts a new ScopeSpans."""
    request: list[bytes] = []
    open_resource, header_at, resource_size = None, 0, 0
    for origin, group in groupby(spans, attrgetter("origin")):
        resource, scope = _origin_parts[origin]
        if resource != open_resource:
            open_resource, header_at, resource_size = resource, len(request), len(resource)
            request += (b"", resource)
        pieces = _pieces(group)
        size = len(scope) + sum(map(len, pieces))
        request += (_headers[size], scope)
        request += pieces
        resource_size += len(_headers[size]) + size
        request[header_at] = FIRST_FIELD + VARINT[resource_size]
    return b"".join(request)


def _pieces(spans: Iterable[Span]) -> list[bytes]:
    """For each span: its header, its payload, and its ordinal."""
    pieces: list[bytes] = []
    for span in spans:
        payload, ordinal = span.payload, span.ordinal
        if span.kind == BUNDLE:
            pieces += _bundle_pieces(span)
            continue
        has_more = span.run_id or span.marked_upstream or span.cut_values or type(payload) is Made
        if has_more and ordinal:
            payload = _with_other_marks(span)
        tail = _ordinals[ordinal]
        pieces += (_headers[len(payload) + len(tail)], payload, tail)
    return pieces


def _bundle_pieces(bundle: Span) -> list[bytes]:
    payloads, last = bundle.payload, bundle.ordinal
    ordinals = range(last - len(payloads) + 1, last + 1) if last else [0] * len(payloads)
    tails = list(map(_ordinals.__getitem__, ordinals))
    if bundle.run_id and last:
        tails = [_marks[marks.RUN_ID, bundle.run_id] + tail for tail in tails]
    pieces = [b""] * (3 * len(payloads))
    pieces[0::3] = map(_headers.__getitem__, map(add, map(len, payloads), map(len, tails)))
    pieces[1::3] = payloads
    pieces[2::3] = tails
    return pieces


def _with_other_marks(span: Span) -> bytes:
    added: dict[str, str | int] = {}
    if span.run_id and span.kind != RECEIPT:  # which names its run already
        added[marks.RUN_ID] = span.run_id
    if span.cut_values:
        added[marks.CUT_VALUES] = span.cut_values
    payload: bytes = span.payload
    if isinstance(span.payload, Made):
        payload = _encode_made(span, span.payload)
    elif span.marked_upstream:
        payload = without_upstream_marks(payload, replaced=added)
    return payload + b"".join([_marks[mark] for mark in added.items()])


def _encode_made(span: Span, made: Made) -> bytes:
    fields = _MadeSpan(
        trace_id=span.trace_id,
        id=span.id,
        parent=span.parent or None,
        name=span.name,
        kind=_KIND_INTERNAL,
        start=span.start,
        end=span.end,
    )
    return bytes(fields.SerializeToString()) + encode_attributes(made.attributes)
