"""Taking a request apart into its spans or log records, and putting some of them back together."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from gapline.otlp.framing import content_of, fields, framed
from gapline.otlp.signals import Signal
from gapline.wire import tags


class Part(NamedTuple):
    """Each is the bytes that came. A group's are its fields, known or not, without its members."""

    resource: bytes
    scope: bytes
    item: bytes

    def trace_id(self, signal: Signal) -> bytes:
        tag = tags.TRACE_ID if signal is Signal.TRACES else tags.RECORD_TRACE_ID
        return content_of(self.item, tag)


def parts_of(request: bytes) -> Iterator[Part]:
    for group in _opened(request, tags.RESOURCE_GROUP)[1]:
        resource, scopes = _opened(group, tags.SCOPE_GROUP)
        for scoped in scopes:
            scope, items = _opened(scoped, tags.ITEM)
            for item in items:
                yield Part(resource, scope, item)


def joined(parts: Iterable[Part]) -> bytes:
    groups = []
    for resource, of_resource in groupby(parts, lambda part: part.resource):
        scopes = [
            framed(tags.SCOPE_GROUP, scope + b"".join(framed(tags.ITEM, p.item) for p in of_scope))
            for scope, of_scope in groupby(of_resource, lambda part: part.scope)
        ]
        groups.append(framed(tags.RESOURCE_GROUP, resource + b"".join(scopes)))
    return b"".join(groups)


def _opened(message: bytes, tag: int) -> tuple[bytes, list[bytes]]:
    found = fields(message)
    envelope = b"".join([field.whole() for field in found if field.tag != tag])
    return envelope, [field.content() for field in found if field.tag == tag]
