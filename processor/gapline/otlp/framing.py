"""Protobuf's framing: stepping over the fields of a message, and writing a length."""

from typing import Final, final

from librt.strings import BytesWriter, read_u16_le
from mypy_extensions import i64, u8, u64

VARINT: Final = 0
FIXED64: Final = 1
LENGTH_DELIMITED: Final = 2
FIXED32: Final = 5

# Most fields begin with a tag and a length of one byte each. This picks out the wire type, and the
# bits that would make either longer.
_SHORT_HEAD: Final = 0x8087
_ALL_BITS: Final[u64] = 0xFFFFFFFFFFFFFFFF
_LARGEST: Final[u64] = 0x7FFFFFFFFFFFFFFF


class MalformedError(Exception):
    """The bytes are not protobuf."""


def field_at(data: bytes, at: i64, end: i64) -> tuple[i64, i64, i64]:
    """A field's tag, and where its content starts and stops. Nothing past `end` is read."""
    if end - at >= 2:
        head = i64(read_u16_le(data, at))
        tag, stop = head & 0xFF, at + 2 + (head >> 8)
        if head & _SHORT_HEAD == LENGTH_DELIMITED and tag >= 8 and stop <= end:
            return tag, at + 2, stop
    return _any_field_at(data, at, end)


def _any_field_at(data: bytes, at: i64, end: i64) -> tuple[i64, i64, i64]:
    tag, start = varint_at(data, at, end)
    if tag < 8:
        raise MalformedError("a field has no number")
    if tag & 7 != LENGTH_DELIMITED:
        return tag, start, number_end(data, start, end, tag & 7)
    size, start = varint_at(data, start, end)
    if size < 0 or size > end - start:
        raise MalformedError("a field is longer than the message that holds it")
    return tag, start, start + size


def number_end(data: bytes, at: i64, end: i64, wire_type: i64) -> i64:
    if wire_type == VARINT:
        return varint_at(data, at, end)[1]
    if wire_type not in (FIXED64, FIXED32):
        raise MalformedError("a field is of no known wire type")
    at += 8 if wire_type == FIXED64 else 4
    if at > end:
        raise MalformedError("a message ends in the middle of a field")
    return at


def varint_at(data: bytes, at: i64, end: i64) -> tuple[i64, i64]:
    """As a signed number, and where it stops."""
    value: u64 = 0
    shift: u64 = 0
    while at < end and shift < 64:
        byte = u64(data[at])
        at += 1
        value = (value | (byte & 0x7F) << shift) & _ALL_BITS
        if byte < 0x80:
            return i64(value) if value <= _LARGEST else -i64(_ALL_BITS - value) - 1, at
        shift += 7
    raise MalformedError("a number does not end")


@final
class Field:
    """One field of a message that is being taken apart, which is for what is rare."""

    def __init__(self, data: bytes, tag: i64, start: i64, content_start: i64, end: i64) -> None:
        self.tag = tag
        self._data: Final = data
        self._start = start
        self._content_start = content_start
        self._end = end

    def size(self) -> i64:
        return self._end - self._start

    def whole(self) -> bytes:
        return self._data[self._start : self._end]

    def content(self) -> bytes:
        return self._data[self._content_start : self._end]


def fields(message: bytes) -> list[Field]:
    found: list[Field] = []
    at: i64 = 0
    while at < len(message):
        tag, start, stop = field_at(message, at, len(message))
        found.append(Field(message, tag, at, start, stop))
        at = stop
    return found


def content_of(message: bytes, tag: i64) -> bytes:
    """Of the last field with this tag, or empty."""
    for field in reversed(fields(message)):
        if field.tag == tag:
            return field.content()
    return b""


def header(tag: i64, number: i64) -> bytes:
    """A tag of one byte, then a length or a count."""
    writer = BytesWriter()
    writer.append(u8(tag))
    while number >> 7:
        writer.append(u8(number & 0x7F | 0x80))
        number = number >> 7 & 2**57 - 1  # a negative count is written as its 64 bits
    writer.append(u8(number))
    return writer.getvalue()


def framed(tag: i64, content: bytes) -> bytes:
    return header(tag, len(content)) + content
