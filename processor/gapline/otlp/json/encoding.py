"""Parsed OTLP/JSON to wire bytes, in one walk.

A message's length comes before it, and is known only after it. One byte is kept for that, which
does for most. Longer lengths are put in at the end, so nothing is copied level by level.
"""

from typing import Any, Final, final

from librt.strings import BytesWriter, write_f64_le, write_i32_le, write_i64_le
from librt.vecs import append, pop, vec
from mypy_extensions import i64, u8

from gapline.otlp.json import layout, scalars
from gapline.otlp.json.fields import MAX_NESTING
from gapline.otlp.json.layout import Layout
from gapline.otlp.json.pieces import LargeArray
from gapline.otlp.json.syntax import TOO_DEEP
from gapline.otlp.json.unfit import UnfitValueError, expectation, locate

_FAULTS: Final = (UnfitValueError, *scalars.UNFIT)


def encode(layouts: dict[str, Layout], document: Any) -> bytes:
    """Raises UnfitValueError."""
    encoder = _Encoder()
    encoder.members(layouts, document)
    return encoder.finish()


@final
class _Encoder:
    def __init__(self) -> None:
        self._out = BytesWriter()
        self._depth: i64 = 0
        # Of each message that is open or long: where its length goes, and that length.
        self._places = vec[i64]()
        self._lengths = vec[i64]()
        self._bytes_to_put_in: i64 = 0

    def members(self, layouts: dict[str, Layout], message: Any) -> None:
        if isinstance(message, dict):
            members: dict[str, Any] = message
            for key, value in members.items():
                self._member(layouts.get(key), key, value)
        else:  # a LargeObject, or else what does not fit
            for name, value in message.items():
                self._member(layouts.get(name) if isinstance(name, str) else None, str(name), value)

    def finish(self) -> bytes:
        draft, self._out = self._out.getvalue(), BytesWriter()
        if not len(self._places):
            return draft
        start: i64 = 0
        for at in range(len(self._places)):
            self._out.write(draft[start : self._places[at]])
            self._varint(self._lengths[at])
            start = self._places[at] + 1
        self._out.write(draft[start:])
        draft = b""  # or a large request would be in memory three times
        return self._out.getvalue()

    def _member(self, field: Layout | None, key: str, value: Any) -> None:
        if field is None or value is None:
            return
        try:
            if field.is_repeated:
                self._items(field, value)
            else:
                self._value(field, value)
        except _FAULTS as error:
            expected = "an array" if field.is_repeated else expectation(field.field)
            raise locate(error, f".{key}", expected, value) from None

    def _items(self, field: Layout, items: Any) -> None:
        if not isinstance(items, list) and not isinstance(items, LargeArray):
            raise TypeError
        opened = self._open(field.packed_tag) if field.packed_tag else i64(0)
        for index, item in enumerate(items):
            try:
                if item is not None:
                    self._value(field, item)
            except _FAULTS as error:
                raise locate(error, f"[{index}]", expectation(field.field), item) from None
        if field.packed_tag:
            self._close(opened)

    def _value(self, field: Layout, value: Any) -> None:
        form = field.form
        if form == layout.MESSAGE:
            self._message(field, value)
        elif form == layout.TEXT:
            self._content(field, scalars.text(value))
        elif form == layout.ID:
            self._content(field, scalars.identifier(value, field.id_size))
        elif form == layout.BYTES:
            self._content(field, scalars.from_base64(value))
        elif form == layout.DOUBLE:
            self._tag(field)
            write_f64_le(self._out, float(value))
        elif form == layout.BOOL:
            self._number(field, scalars.boolean(value))
        elif form == layout.ENUM and isinstance(value, str) and value.isidentifier():
            if (number := field.names.get(value.upper())) is not None:  # Others are skipped.
                self._number(field, number)
        else:
            self._whole_number(field, value)

    def _message(self, field: Layout, message: Any) -> None:
        depth = self._depth
        if field.is_nesting:
            if depth == MAX_NESTING:
                raise UnfitValueError(TOO_DEEP)
            self._depth += 1
        opened = self._open(field.tag)
        self.members(field.members, message)
        self._close(opened)
        self._depth = depth

    def _open(self, tag: i64) -> i64:
        self._varint(tag)
        self._places = append(self._places, len(self._out))
        self._out.append(0)
        self._lengths = append(self._lengths, len(self._out) + self._bytes_to_put_in)  # its start
        return len(self._places) - 1

    def _close(self, opened: i64) -> None:
        length = len(self._out) + self._bytes_to_put_in - self._lengths[opened]
        if length < 0x80:  # So is all that it holds, which leaves this one the last.
            self._places, place = pop(self._places)
            self._lengths = pop(self._lengths)[0]
            self._out[place] = u8(length)
            return
        self._lengths[opened] = length
        while length := length >> 7:
            self._bytes_to_put_in += 1

    def _content(self, field: Layout, content: bytes) -> None:
        self._varint(field.tag)
        self._varint(len(content))
        self._out.write(content)

    def _whole_number(self, field: Layout, value: Any) -> None:
        try:
            number = scalars.whole_number(value)
            if not field.lowest <= number < field.beyond:
                raise OverflowError
        except scalars.UNFIT:
            if field.otherwise is None:
                raise
            self._value(field.otherwise, value)
        else:
            self._number(field, number)

    def _number(self, field: Layout, number: int) -> None:
        self._tag(field)
        bits: i64 = number if number < 2**63 else number - 2**64
        if field.form == layout.FIXED64:
            write_i64_le(self._out, bits)
        elif field.form == layout.FIXED32:
            write_i32_le(self._out, number if number < 2**31 else number - 2**32)
        else:
            self._varint(bits << 1 ^ bits >> 63 if field.form == layout.ZIGZAG else bits)

    def _tag(self, field: Layout) -> None:
        if field.tag:
            self._varint(field.tag)

    def _varint(self, number: i64) -> None:
        while number >> 7:
            self._out.append(u8(number & 0x7F | 0x80))
            number = number >> 7 & 2**57 - 1  # a negative one is written as its 64 bits
        self._out.append(u8(number))
