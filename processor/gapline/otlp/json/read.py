"""OTLP/JSON to wire bytes.

Each message type has a table from JSON key, in every spelling, to the encoder of that field. The
parser leaves attributes as raw text, so that one seen before costs a single lookup.
"""

import reprlib
from functools import cache
from typing import Any, TypedDict

import msgspec

from gapline.errors import BadInputError
from gapline.otlp.json.fields import (
    ANY_VALUE,
    KEY_VALUE,
    MAX_NESTING,
    NESTING_FIELDS,
    Memo,
    is_repeated,
)
from gapline.otlp.json.scalars import (
    LENGTH_DELIMITED,
    UNFIT,
    VARINT,
    Encoder,
    expectation,
    scalar_encoder,
    tag_of,
)
from gapline.otlp.json.syntax import TOO_DEEP, parse_leniently
from gapline.otlp.messages import STOCK_REQUESTS
from gapline.otlp.signals import Signal

# Tempo's `batches`, and the names from before OTLP 0.15, which stored traces still carry.
_OTHER_NAMES = {
    "resource_spans": ["batches"],
    "scope": ["instrumentationLibrary", "instrumentation_library"],
    "scope_spans": ["instrumentationLibrarySpans", "instrumentation_library_spans"],
    "scope_metrics": ["instrumentationLibraryMetrics", "instrumentation_library_metrics"],
    "scope_logs": ["instrumentationLibraryLogs", "instrumentation_library_logs"],
}


class _Number(str):
    """A number with a fraction or an exponent, kept as written until its field's type is known."""

    __repr__ = str.__str__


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
    """The requests in a stored document, whose keys tell the signal. `{}` holds none."""
    document = _parse(data)
    return [
        (signal, _encode_request(signal, part))
        for part in (document if isinstance(document, list) else [document])
        for signal in _signals_in(part)
    ]


def _signals_in(document: Any) -> list[Signal]:
    if not isinstance(document, dict):
        return []
    return [
        signal
        for signal in Signal
        if not _fields(STOCK_REQUESTS[signal]).keys().isdisjoint(document)
    ]


def _parse(data: bytes) -> Any:
    try:
        return _request_parser().decode(data)
    except (ValueError, RecursionError):
        return parse_leniently(data, _Number)


def _encode_request(signal: Signal, document: dict[str, Any]) -> bytes:
    try:
        return _message(STOCK_REQUESTS[signal], 0, b"")(document)
    except _UnfitValueError as error:
        raise BadInputError(f"not valid OTLP/JSON at {error}") from None
    except RecursionError:
        raise BadInputError(TOO_DEEP) from None


@cache
def _fields(message: Any) -> dict[str, Any]:
    """A message's fields by every key that may stand for them."""
    return {
        key: field
        for field in message.fields
        for key in (field.json_name, field.name, *_OTHER_NAMES.get(field.name, ()))
    }


@cache
def _request_parser() -> msgspec.json.Decoder[Any]:
    """Parses to plain dicts and lists, but stops at each attribute."""

    def shape(fields: dict[str, Any]) -> Any:
        keys = {key: shape_of(field) for key, field in fields.items()}
        return TypedDict("Message", keys, total=False)  # type: ignore[operator]

    @cache
    def shape_of(field: Any) -> Any:
        message = field.message_type
        if message is None or message.full_name == ANY_VALUE:
            return Any
        item = msgspec.Raw if message.full_name == KEY_VALUE else shape(_fields(message))
        return (list[item] if is_repeated(field) else item) | None  # type: ignore[valid-type]

    top = {key: field for each in STOCK_REQUESTS.values() for key, field in _fields(each).items()}
    return msgspec.json.Decoder(shape(top), float_hook=_Number)


class _Encoders(dict[str, Encoder]):
    """The encoders of one message type at one depth, each made when its key is first met."""

    def __init__(self, message: Any, depth: int) -> None:
        self._message = message
        self._depth = depth

    def __missing__(self, key: str) -> Encoder:
        field = _fields(self._message).get(key)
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
                    field = _fields(message)[key]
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
            return _attributes(field, tag)
    elif field.name == "int_value":
        return _int_or_double(field)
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


def _int_or_double(field: Any) -> Encoder:
    """JavaScript writes any whole number as an `intValue`, even 1e21. Those become doubles."""
    as_int = scalar_encoder(field)
    as_double = scalar_encoder(field.containing_type.fields_by_name["double_value"])

    def encode(value: Any) -> bytes:
        try:
            return as_int(value)
        except UNFIT:
            return as_double(value)

    return encode


_parse_attribute = msgspec.json.Decoder(float_hook=_Number).decode


def _attributes(field: Any, tag: bytes) -> Encoder:
    encode_parsed = _message(field.message_type, 0, tag)
    recall = Memo(lambda text: encode_parsed(_parse_attribute(text))).__getitem__

    def parse_and_encode(item: Any) -> bytes:
        if isinstance(item, msgspec.Raw):
            item = parse_leniently(bytes(item), _Number)
        return b"" if item is None else encode_parsed(item)

    one_by_one = _repeated(field, parse_and_encode)

    def encode(items: list[Any]) -> bytes:
        if type(items) is list and items and type(items[0]) is msgspec.Raw:
            try:
                return b"".join(map(recall, map(bytes, items)))
            except (_UnfitValueError, *UNFIT):
                pass
        return one_by_one(items)

    return encode


def _locate(error: Exception, step: str, expected: str, value: Any) -> _UnfitValueError:
    if not isinstance(error, _UnfitValueError):
        shown = bytes(value).decode(errors="replace") if isinstance(value, msgspec.Raw) else value
        error = _UnfitValueError(f"expected {expected}, found {reprlib.repr(shown)}")
    error.path.append(step)
    return error
