"""Wire bytes to OTLP/JSON, in the spelling that the specification prescribes."""

import base64
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError

from gapline.errors import BadInputError
from gapline.otlp.json.fields import (
    ANY_VALUE,
    ID_SIZES,
    KEY_VALUE,
    MAX_NESTING,
    NESTING_FIELDS,
    is_repeated,
)
from gapline.otlp.memo import short_memo
from gapline.otlp.messages import SHALLOW, STOCK_REQUESTS
from gapline.otlp.signals import Signal

Converter = Callable[[Any], Any]

_dump = msgspec.json.Encoder().encode


def to_json(signal: Signal, request: bytes) -> bytes:
    """One export request as one line of OTLP/JSON, without a line end."""
    message = SHALLOW.parse(signal, request)
    try:
        return _dump(_message(STOCK_REQUESTS[signal], 0)(message))
    except DecodeError as error:
        raise BadInputError(f"an attribute is not valid protobuf: {error}") from None


class _Members(dict[Any, tuple[str, Converter]]):
    """The JSON key and converter of each field of one message type at one depth."""

    def __init__(self, message: Any, depth: int) -> None:
        self._message = message
        self._depth = depth

    def __missing__(self, parsed_field: Any) -> tuple[str, Converter]:
        field = self._message.fields_by_number[parsed_field.number]
        depth = self._depth + (field.name in NESTING_FIELDS)
        member: tuple[str, Converter]
        if depth > MAX_NESTING:
            # Readers would refuse the whole request. As its protobuf encoding, nothing is lost.
            member = "bytesValue", lambda value: _base64(value.SerializeToString())
        else:
            member = field.json_name, _field(field, depth)
        self[parsed_field] = member
        return member


@cache
def _message(message: Any, depth: int) -> Converter:
    members = _Members(message, depth)

    def convert(parsed: Any) -> dict[str, Any]:
        result = {}
        for field, value in parsed.ListFields():
            key, convert_value = members[field]
            result[key] = convert_value(value)
        return result

    return convert


def _field(field: Any, depth: int) -> Converter:
    message = field.message_type
    convert: Converter
    if message is None:
        convert = bytes.hex if field.name in ID_SIZES else _SCALARS.get(field.type, int)
    elif is_repeated(field) and message.full_name in (KEY_VALUE, ANY_VALUE):
        convert = _unparsed(message, depth)
    else:
        convert = _message(message, depth)
    # A slice copies the items out in one call, where iterating ends in a costly IndexError.
    return (lambda items: list(map(convert, items[:]))) if is_repeated(field) else convert


@cache
def _unparsed(message: Any, depth: int) -> Converter:
    parse = SHALLOW[message.full_name].FromString
    convert = _message(message, depth)
    if depth > 0:
        return lambda wire: convert(parse(wire))

    # Most attributes recur on span after span.
    def render(wire: bytes) -> msgspec.Raw:
        return msgspec.Raw(_dump(convert(parse(wire))))

    return short_memo(render, size_of_key=len).__getitem__


def _text(value: bytes) -> str:
    # JSON has no way to carry bytes that are not UTF-8, and many readers would refuse the request.
    return value.decode("utf-8", "replace")


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _double(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


_SCALARS: dict[int, Converter] = {
    Field.TYPE_STRING: _text,
    Field.TYPE_BYTES: _base64,
    Field.TYPE_BOOL: bool,
    Field.TYPE_DOUBLE: _double,
    Field.TYPE_INT64: str,
    Field.TYPE_UINT64: str,
    Field.TYPE_SINT64: str,
    Field.TYPE_FIXED64: str,
    Field.TYPE_SFIXED64: str,
}
