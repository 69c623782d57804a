"""The walk over a request's resources and scopes, which is the same for spans and log records."""

from typing import Final, final

from librt.strings import read_i64_le, read_u64_le
from mypy_extensions import i64
from xxhash import xxh3_64_digest

from gapline.budget.item import Item, Origin
from gapline.budget.reading import Describer
from gapline.budget.run import TRACE_ID_BYTES
from gapline.errors import BadInputError, TooManyItemsError
from gapline.fingerprints import combine
from gapline.otlp.framing import MalformedError, content_of, field_at
from gapline.otlp.signals import Signal
from gapline.otlp.split import halve
from gapline.wire import tags
from gapline.wire.attributes import scalars

# An item can be two bytes on the wire and is hundreds in memory, so size is no bound.
MOST_ITEMS: Final = 50_000

_MOST_CACHED_BYTES: Final = 4 << 20
_CACHE_ENTRY_BYTES: Final = 1000
_xxh3: Final = xxh3_64_digest  # Compiled code would look an import up for every call.


@final
class _Resource:
    def __init__(self, fields: bytes, key: i64, attributes: dict[str, object]) -> None:
        self.fields: Final = fields  # of its group, without the scopes
        self.key = key
        self.attributes = attributes
        self.origins: Final[dict[bytes, Origin]] = {}


class RequestReader:
    def __init__(self, signal: Signal, noun: str, describer: Describer) -> None:
        self._signal, self._noun = signal, noun
        self._salt: i64 = 0 if signal is Signal.TRACES else 1  # Their origins must differ.
        self._describer: Final = describer
        self._resource_keys: Final = ["service.name", *describer.classifier.run_keys]
        self._resources: dict[tuple[bytes, str], _Resource] = {}
        self._cached_bytes: i64 = 0
        self._trace_id = b""
        self._route = ""

    def read(self, request: bytes, route: str = "") -> list[Item]:
        """Raises BadInputError. It changes nothing but its caches."""
        items: list[Item] = []
        at, end = i64(0), i64(len(request))
        self._route = route
        try:
            while at < end:
                tag, start, at = field_at(request, at, end)
                if tag == tags.RESOURCE_GROUP:
                    self._read_resource_group(request, start, at, items)
        except MalformedError as error:
            raise BadInputError(
                f"not an OTLP {self._signal} request in protobuf: {error}"
            ) from None
        finally:
            self._end_request()
            self._describer.end_request()
        return items

    def read_in_batches(self, request: bytes) -> list[list[Item]]:
        """For a stored document, which may hold more than a request can."""
        try:
            return [self.read(request)]
        except TooManyItemsError:
            if not (halves := halve(request)):
                raise
        return [batch for half in halves for batch in self.read_in_batches(half)]

    def _read_item(self, data: bytes, at: i64, end: i64, origin: Origin) -> Item:
        raise NotImplementedError

    def _end_request(self) -> None:
        """Let go of whatever would keep the request in memory."""
        raise NotImplementedError

    def _read_resource_group(self, data: bytes, start: i64, end: i64, items: list[Item]) -> None:
        resource: _Resource | None = None
        at = start
        while at < end:
            tag, scope_start, at = field_at(data, at, end)
            origin: Origin | None = None
            within = scope_start
            while tag == tags.SCOPE_GROUP and within < at:
                inner_tag, item_start, within = field_at(data, within, at)
                if inner_tag != tags.ITEM:
                    continue
                if origin is None:
                    resource = resource or self._resource(_envelope(data, start, end))
                    origin = self._origin(resource, _envelope(data, scope_start, at))
                if len(items) == MOST_ITEMS:
                    raise TooManyItemsError(MOST_ITEMS, self._noun)
                items.append(self._read_item(data, item_start, within, origin))

    def _read_trace_id(self, data: bytes, start: i64, end: i64) -> bytes:
        """Consecutive items of a trace share one object, which spares the budget routing each."""
        last = self._trace_id
        if end - start != TRACE_ID_BYTES:
            return b""
        if not (
            len(last)
            and read_i64_le(data, start) == read_i64_le(last, 0)
            and read_i64_le(data, start + 8) == read_i64_le(last, 8)
        ):
            self._trace_id = data[start:end]
        return self._trace_id

    def _resource(self, fields: bytes) -> _Resource:
        resource = self._resources.get((fields, self._route))
        if resource is None:
            self._make_room(len(fields))
            own = content_of(fields, tags.RESOURCE)
            attributes = scalars(own, tags.RESOURCE_ATTRIBUTE, self._resource_keys)
            key = combine(digest(fields), digest(self._route.encode()))
            resource = _Resource(fields, key ^ self._salt, attributes)
            self._resources[fields, self._route] = resource
        return resource

    def _origin(self, resource: _Resource, scope: bytes) -> Origin:
        origin = resource.origins.get(scope)
        if origin is None:
            self._make_room(len(scope))
            key, size = combine(resource.key, digest(scope)), len(resource.fields) + len(scope)
            origin = Origin(resource.fields, scope, key, size)
            origin.route = self._route
            name = content_of(content_of(scope, tags.SCOPE), tags.SCOPE_NAME)
            self._describer.describe_origin(
                origin, name.decode(errors="replace"), resource.attributes
            )
            resource.origins[scope] = origin
        return origin

    def _make_room(self, size: i64) -> None:
        if self._cached_bytes > _MOST_CACHED_BYTES:
            self._resources, self._cached_bytes = {}, 0
        self._cached_bytes += size + _CACHE_ENTRY_BYTES


def digest(content: bytes) -> i64:
    return i64(read_u64_le(_xxh3(content), 0) >> 2)


def _envelope(data: bytes, at: i64, end: i64) -> bytes:
    """A group's fields, known or not, without its scopes or items."""
    parts: list[bytes] = []
    while at < end:
        tag, _, stop = field_at(data, at, end)
        if tag != tags.ITEM:
            parts.append(data[at:stop])
        at = stop
    return b"".join(parts)
