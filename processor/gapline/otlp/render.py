"""Joining spans that leave into one request, in their order, each with its marks appended."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from gapline import marks
from gapline.budget.span import Made, Span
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
_run_ids: Memo[str, bytes] = Memo(lambda name: encode_attributes({marks.RUN_ID: name}), 256)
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
            if type(payload) is Made:
                tail += _other_marks(span)
                payload = _encode_made(span, payload)
            elif (span.run_id or span.marked_upstream or span.cut_values) and tail:
                tail += _other_marks(span)
                if span.marked_upstream:
                    payload = without_upstream_marks(payload)
            parts += (_headers[len(payload) + len(tail)], payload, tail)
        yield resource, parts


def _other_marks(span: Span) -> bytes:
    run_id = _run_ids[span.run_id] if span.run_id else b""
    cuts = encode_attributes({marks.CUT_VALUES: span.cut_values}) if span.cut_values else b""
    return run_id + cuts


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
