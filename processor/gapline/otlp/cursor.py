"""Protobuf's framing: stepping over the fields of a message, and writing a length."""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le
from mypy_extensions import i64, mypyc_attr, u8, u64

VARINT: Final = 0
FIXED64: Final = 1
LENGTH_DELIMITED: Final = 2
FIXED32: Final = 5

_ALL_BITS: Final[u64] = 0xFFFFFFFFFFFFFFFF
_LARGEST: Final[u64] = 0x7FFFFFFFFFFFFFFF


class MalformedError(Exception):
    """The bytes are not protobuf."""


@final
@mypyc_attr(acyclic=True, free_list_len=1)
class Cursor:
    """Each method is given the `end` of the enclosing message, and never reads past it."""

    def __init__(self, data: bytes, at: i64 = 0) -> None:
        self.data: Final = data
        self.at = at

    def varint(self, end: i64) -> i64:
        """As a signed number."""
        at = self.at
        if at < end:
            byte = i64(self.data[at])
            if byte < 0x80:
                self.at = at + 1
                return byte
        return self._long_varint(end)

    def content_end(self, end: i64) -> i64:
        """Read a length, and give where that content ends."""
        size = self.varint(end)
        if size < 0 or size > end - self.at:
            raise MalformedError("a field is longer than the message that holds it")
        return self.at + size

    def fixed64(self, end: i64) -> i64:
        self.advance(8, end)
        return read_i64_le(self.data, self.at - 8)

    def skip(self, tag: i64, end: i64) -> None:
        wire_type = tag & 7
        if tag < 8:
            raise MalformedError("a field has no number")
        if wire_type == LENGTH_DELIMITED:
            self.at = self.content_end(end)
        elif wire_type == VARINT:
            self.varint(end)
        elif wire_type == FIXED64:
            self.advance(8, end)
        elif wire_type == FIXED32:
            self.advance(4, end)
        else:
            raise MalformedError("a field is of no known wire type")

    def advance(self, size: i64, end: i64) -> None:
        if size > end - self.at:
            raise MalformedError("a message ends in the middle of a field")
        self.at += size

    def _long_varint(self, end: i64) -> i64:
        value: u64 = 0
        shift: u64 = 0
        while self.at < end and shift < 64:
            byte = u64(self.data[self.at])
            self.at += 1
            value = (value | (byte & 0x7F) << shift) & _ALL_BITS
            if byte < 0x80:
                return i64(value) if value <= _LARGEST else -i64(_ALL_BITS - value) - 1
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
    cursor, end = Cursor(message), i64(len(message))
    found: list[Field] = []
    while cursor.at < end:
        start = cursor.at
        tag = cursor.varint(end)
        content_start = cursor.at
        if tag >= 8 and tag & 7 == LENGTH_DELIMITED:
            content_end = cursor.content_end(end)
            content_start, cursor.at = cursor.at, content_end
        else:
            cursor.skip(tag, end)
        found.append(Field(message, tag, start, content_start, cursor.at))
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
