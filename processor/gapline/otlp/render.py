"""Joining spans that leave into one request, in their order, each with its marks appended."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from gapline import marks
from gapline.budget.span import RECEIPT, Made, Span
from gapline.otlp import origins
from gapline.otlp.attributes import encode_attributes
from gapline.otlp.schema import define
from gapline.otlp.surgery import without_upstream_marks
from gapline.otlp.wire import FIRST_FIELD, SECOND_FIELD, Memo, varint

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

_headers: Memo[int, bytes] = Memo(lambda size: SECOND_FIELD + varint(size), 4096)
_ordinals: Memo[int, bytes] = Memo(
    lambda ordinal: encode_attributes({marks.ORDINAL: ordinal}) if ordinal else b"", 16384
)
_marks: Memo[tuple[str, str | int], bytes] = Memo(lambda mark: encode_attributes(dict([mark])), 256)
_origin_parts = Memo(origins.parts, 512)


def render(spans: Iterable[Span]) -> bytes:
    request: list[bytes] = []
    for resource, scopes in groupby(_scopes(spans), lambda scope: scope[0]):
        content, size = [resource], len(resource)
        for _, parts in scopes:
            length = sum(map(len, parts))
            content.append(_headers[length])
            content += parts
            size += len(_headers[length]) + length
        request += (FIRST_FIELD, varint(size), *content)
    return b"".join(request)


def _scopes(spans: Iterable[Span]) -> Iterable[tuple[bytes, list[bytes]]]:
    """The resource and the pieces of each ScopeSpans. A change of origin starts a new one."""
    for origin, group in groupby(spans, attrgetter("origin")):
        resource, scope = _origin_parts[origin]
        parts = [scope]
        for span in group:
            payload, tail = span.payload, _ordinals[span.ordinal]
            is_plain = type(payload) is bytes and not (
                span.run_id or span.marked_upstream or span.cut_values
            )
            if not is_plain and span.ordinal:
                payload = _with_other_marks(span)
            parts += (_headers[len(payload) + len(tail)], payload, tail)
        yield resource, parts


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
