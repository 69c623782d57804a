"""OTLP/JSON to wire bytes.

Each message type has a table from JSON key, in every spelling, to the encoder of that field.
"""

import re
import reprlib
from functools import cache
from typing import Any, TypedDict

import msgspec

from gapline.errors import BadInputError
from gapline.otlp.json.attributes import as_dict, attribute_struct, struct_encoder, value_field
from gapline.otlp.json.fields import (
    ANY_VALUE,
    KEY_VALUE,
    MAX_NESTING,
    NESTING_FIELDS,
    fields_by_key,
    is_repeated,
)
from gapline.otlp.json.scalars import (
    LENGTH_DELIMITED,
    UNFIT,
    Encoder,
    expectation,
    scalar_encoder,
    tag_of,
)
from gapline.otlp.json.syntax import REFUSED, TOO_DEEP, NumberText, parse_leniently
from gapline.otlp.messages import STOCK_REQUESTS
from gapline.otlp.signals import Signal
from gapline.otlp.wire import VARINT

# The query APIs of Tempo and Jaeger put a request under one of these keys.
_WRAPPERS = ("trace", "result")
_EMPTY_REQUEST = re.compile(rb"\{\s*\}")


class _UnfitValueError(Exception):
    """Gathers the path to a value on its way out."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        self.path: list[str] = []

    def __str__(self) -> str:
        steps = self.path[::-1]
        if len(steps) > 20:
            steps[12:] = ["..."]
        return f"{''.join(steps).lstrip('.')}: {self.cause}"


def from_json(signal: Signal, data: bytes) -> bytes:
    """The wire bytes of one OTLP/JSON export request."""
    document = _parse(data)
    if not isinstance(document, dict):
        raise BadInputError('an OTLP/JSON request is an object, such as {"resourceSpans": [...]}')
    present = _signals_in(document)
    if present and signal not in present:
        raise BadInputError(
            f"the request holds {present[0]}, not {signal}. Send it to {present[0].http_path}."
        )
    return _encode_request(signal, document)


def requests_in_json(data: bytes) -> list[tuple[Signal, bytes]]:
    """The requests in a stored document or an array of them. The keys tell the signal."""
    if _EMPTY_REQUEST.fullmatch(data):
        return []
    parsed = _parse(data)
    requests = []
    for document in map(_unwrap, parsed if parsed and isinstance(parsed, list) else [parsed]):
        if not (signals := _signals_in(document)):
            raise BadInputError(
                "not OTLP: it has no resourceSpans, resourceMetrics or resourceLogs"
            )
        requests += [(signal, _encode_request(signal, document)) for signal in signals]
    return requests


def _unwrap(document: Any) -> Any:
    if isinstance(document, dict) and not _signals_in(document):
        return next((document[key] for key in _WRAPPERS if key in document), document)
    return document


def _signals_in(document: Any) -> list[Signal]:
    if not isinstance(document, dict):
        return []
    return [
        signal
        for signal in Signal
        if not fields_by_key(STOCK_REQUESTS[signal]).keys().isdisjoint(document)
    ]


def _parse(data: bytes) -> Any:
    try:
        return _request_parser().decode(data)
    except REFUSED:
        return parse_leniently(data, NumberText)


def _encode_request(signal: Signal, document: dict[str, Any]) -> bytes:
    try:
        return _message(STOCK_REQUESTS[signal], 0, b"")(document)
    except _UnfitValueError as error:
        raise BadInputError(f"not valid OTLP/JSON at {error}") from None
    except RecursionError:
        raise BadInputError(TOO_DEEP) from None


@cache
def _request_parser() -> msgspec.json.Decoder[Any]:
    """Parses attributes to structs, and all else to plain dicts and lists."""

    def members(*messages: Any) -> dict[str, Any]:
        return {
            key: shape(field) for each in messages for key, field in fields_by_key(each).items()
        }

    def typed_dict(keys: dict[str, Any]) -> Any:
        return TypedDict("Message", keys, total=False)  # type: ignore[operator]

    @cache
    def shape(field: Any) -> Any:
        message = field.message_type
        if message is None or message.full_name == ANY_VALUE:
            return Any
        if message.full_name == KEY_VALUE:
            item = attribute_struct(message)
        else:
            item = typed_dict(members(message))
        return (list[item] if is_repeated(field) else item) | None  # type: ignore[valid-type]

    request = members(*STOCK_REQUESTS.values())
    document = typed_dict(request | dict.fromkeys(_WRAPPERS, typed_dict(request)))
    return msgspec.json.Decoder(document, float_hook=NumberText)


class _Encoders(dict[str, Encoder]):
    """The encoders of one message type at one depth, each made when its key is first met."""

    def __init__(self, message: Any, depth: int) -> None:
        self._message = message
        self._depth = depth

    def __missing__(self, key: str) -> Encoder:
        field = fields_by_key(self._message).get(key)
        if field is None:
            return _skip
        encoder = self[key] = _field(field, self._depth + (field.name in NESTING_FIELDS))
        return encoder


def _skip(value: Any) -> bytes:
    return b""


@cache
def _message(message: Any, depth: int, tag: bytes) -> Encoder:
    encoders = _Encoders(message, depth)

    def encode(members: dict[str, Any]) -> bytes:
        parts = []
        for key, value in members.items():
            if value is not None:
                try:
                    parts.append(encoders[key](value))
                except (_UnfitValueError, *UNFIT) as error:
                    field = fields_by_key(message)[key]
                    expected = "an array" if is_repeated(field) else expectation(field)
                    raise _locate(error, f".{key}", expected, value) from None
        body = b"".join(parts)
        return tag + VARINT[len(body)] + body if tag else body

    return encode


def _field(field: Any, depth: int) -> Encoder:
    if depth > MAX_NESTING:
        raise _UnfitValueError(TOO_DEEP)
    tag = tag_of(field, LENGTH_DELIMITED)
    if field.message_type is not None:
        encode = _message(field.message_type, depth, tag)
        if field.message_type.full_name == KEY_VALUE and depth == 0:
            return _attributes(field, _repeated(field, encode))
    elif is_repeated(field) and field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
        return _packed(tag, _repeated(field, scalar_encoder(field, tagged=False)))
    else:
        encode = scalar_encoder(field)
    return _repeated(field, encode) if is_repeated(field) else encode


def _repeated(field: Any, encode_item: Encoder) -> Encoder:
    def encode(items: list[Any]) -> bytes:
        if type(items) is not list:
            raise TypeError
        parts = []
        for index, item in enumerate(items):
            try:
                if item is not None:
                    parts.append(encode_item(item))
            except (_UnfitValueError, *UNFIT) as error:
                raise _locate(error, f"[{index}]", expectation(field), item) from None
        return b"".join(parts)

    return encode


def _packed(tag: bytes, encode_items: Encoder) -> Encoder:
    def encode(items: list[Any]) -> bytes:
        body = encode_items(items)
        return tag + VARINT[len(body)] + body

    return encode


def _attributes(field: Any, encode_dicts: Encoder) -> Encoder:
    struct = attribute_struct(field.message_type)
    value_encoders = _Encoders(value_field(field.message_type).message_type, 0)
    encode_structs = struct_encoder(field, value_encoders)

    def encode(attributes: Any) -> bytes:
        if type(attributes) is list and attributes and type(attributes[0]) is struct:
            try:
                return encode_structs(attributes)
            except (_UnfitValueError, *UNFIT):
                # The general way takes more spellings, and says where a fault is.
                attributes = [as_dict(attribute) for attribute in attributes]
        return encode_dicts(attributes)

    return encode


def _locate(error: Exception, step: str, expected: str, value: Any) -> _UnfitValueError:
    if not isinstance(error, _UnfitValueError):
        error = _UnfitValueError(f"expected {expected}, found {reprlib.repr(value)}")
    error.path.append(step)
    return error
