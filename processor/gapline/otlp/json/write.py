"""Wire bytes to OTLP/JSON, in the spelling that the specification prescribes.

It says what a protobuf parser would have read: a list's items may lie apart, a later value replaces
an earlier one, the parts of a message add up, and unknown fields and defaults are left out.
"""

import math
from base64 import b64encode
from typing import Final, cast, final

import msgspec
from librt.strings import BytesWriter, read_f64_le, read_i64_le, read_u32_le
from librt.vecs import append, vec
from mypy_extensions import i64

from gapline.errors import BadInputError
from gapline.otlp.framing import MalformedError, field_at, number_end, varint_at
from gapline.otlp.json import layout
from gapline.otlp.json.fields import MAX_NESTING
from gapline.otlp.json.layout import Layout, numbered_layouts_of
from gapline.otlp.messages import STOCK_REQUESTS
from gapline.otlp.signals import Signal

_dump: Final = msgspec.json.Encoder().encode
# Made at once, since threads could not share one that is half made.
_REQUESTS: Final = {signal: numbered_layouts_of(STOCK_REQUESTS[signal]) for signal in Signal}
_COMMA: Final = 0x2C


def to_json(signal: Signal, request: bytes) -> bytes:
    """One export request as one line of OTLP/JSON, without a line end."""
    try:
        return _Writer(request).request(_REQUESTS[signal])
    except MalformedError as error:
        raise BadInputError(f"not an OTLP {signal} request in protobuf: {error}") from None


@final
class _Writer:
    """Every value is followed by a comma, which a closing bracket takes back."""

    def __init__(self, data: bytes) -> None:
        self._data: Final = data
        self._out: Final = BytesWriter()
        self._depth: i64 = 0
        # A stack of the fields of each open message: its number, and where its content lies.
        self._numbers = vec[i64]()
        self._starts = vec[i64]()
        self._ends = vec[i64]()
        self._count: i64 = 0

    def request(self, fields: list[Layout | None]) -> bytes:
        self._push(0, 0, len(self._data))
        self._message(fields, 0, 0, 1)
        self._out.truncate(len(self._out) - 1)
        return self._out.getvalue()

    def _message(self, fields: list[Layout | None], number: i64, first: i64, stop: i64) -> None:
        """Its parts are the fields with this number among those from `first` up to `stop`."""
        own = self._count
        present: i64 = 0  # spares looking for most of those that are absent
        for part in range(first, stop):
            if self._numbers[part] == number:
                present |= self._push_fields(fields, self._starts[part], self._ends[part])
        self._out.write(b"{")
        for each in range(i64(len(fields))):
            if present & _bit(each) and (field := fields[each]) is not None:
                self._member(fields, field, own, self._count)
        self._close(b"},")
        self._count = own

    def _push_fields(self, fields: list[Layout | None], at: i64, end: i64) -> i64:
        present: i64 = 0
        while at < end:
            tag, start, at = field_at(self._data, at, end)
            number = tag >> 3
            field = fields[number] if number < len(fields) else None
            if field is None:
                continue
            if tag & 7 == field.wire_type or (tag == field.packed_tag and start < at):
                self._push(number, start, at)
                present |= _bit(number)
        return present

    def _push(self, number: i64, start: i64, end: i64) -> None:
        at = self._count
        if at == len(self._numbers):
            self._numbers = append(self._numbers, 0)
            self._starts, self._ends = append(self._starts, 0), append(self._ends, 0)
        self._numbers[at], self._starts[at], self._ends[at] = number, start, end
        self._count += 1

    def _member(self, fields: list[Layout | None], field: Layout, first: i64, stop: i64) -> None:
        out, last = self._out, i64(-1)
        for at in range(first, stop):
            number = self._numbers[at]
            if number == field.number:
                last = at
            elif field.has_rivals and cast(Layout, fields[number]).has_rivals:
                first, last = at + 1, -1  # another member of its oneof has replaced it
        if last < 0:
            return
        if field.is_nesting and self._depth == MAX_NESTING:
            self._too_deep(field, first, stop)
            return
        before = len(out)
        out.write(field.key)
        if field.is_repeated:
            self._items(field, first, last + 1)
        elif field.form == layout.MESSAGE:
            self._depth += 1 if field.is_nesting else 0
            self._message(field.numbered, field.number, first, last + 1)
            self._depth -= 1 if field.is_nesting else 0
        elif not (self._scalar(field, self._starts[last], self._ends[last]) or field.is_optional):
            out.truncate(before)

    def _too_deep(self, field: Layout, first: i64, stop: i64) -> None:
        """Readers would refuse the whole request. As its protobuf encoding, nothing is lost."""
        own = [at for at in range(first, stop) if self._numbers[at] == field.number]
        encoded = b"".join([self._data[self._starts[at] : self._ends[at]] for at in own])
        self._out.write(b'"bytesValue":')
        self._quoted(b64encode(encoded))

    def _items(self, field: Layout, first: i64, stop: i64) -> None:
        self._out.write(b"[")
        for at in range(first, stop):
            if self._numbers[at] != field.number:
                continue
            start, end = self._starts[at], self._ends[at]
            if field.form == layout.MESSAGE:
                self._message(field.numbered, field.number, at, at + 1)
            elif not field.packed_tag:
                self._scalar(field, start, end)
            else:
                while start < end:
                    stop = number_end(self._data, start, end, field.wire_type)
                    self._number(field, start, stop)
                    start = stop
        self._close(b"],")

    def _scalar(self, field: Layout, start: i64, end: i64) -> bool:
        """False if it is the default."""
        if field.form > layout.PACKED:
            return self._number(field, start, end)
        content = self._data[start:end]
        if field.form == layout.TEXT:
            # JSON cannot carry bytes that are not UTF-8, and many readers would refuse the request.
            self._bare(_dump(content.decode("utf-8", "replace")))
        else:
            self._quoted(content.hex().encode() if field.form == layout.ID else b64encode(content))
        return start < end

    def _number(self, field: Layout, start: i64, end: i64) -> bool:
        data, form = self._data, field.form
        if form in (layout.FIXED64, layout.DOUBLE):
            bits = read_i64_le(data, start)
        elif form == layout.FIXED32:
            bits = i64(read_u32_le(data, start))
        else:
            bits = varint_at(data, start, end)[0]
        if form == layout.DOUBLE:
            self._bare(_dump(_double(read_f64_le(data, start))))
        elif form == layout.BOOL:
            self._bare(b"true" if bits else b"false")
        else:
            number = _within(field, bits)
            # A reader that holds numbers as doubles would round 64 bits.
            if field.is_wide:
                self._quoted(_dump(number))
            else:
                self._bare(_dump(number))
            return number != 0
        return bits != 0

    def _bare(self, value: bytes) -> None:
        self._out.write(value)
        self._out.append(_COMMA)

    def _quoted(self, value: bytes) -> None:
        self._out.write(b'"')
        self._out.write(value)
        self._out.write(b'",')

    def _close(self, bracket: bytes) -> None:
        if self._out[-1] == _COMMA:
            self._out.truncate(len(self._out) - 1)
        self._out.write(bracket)


def _bit(number: i64) -> i64:
    return 1 << (number & 31)


def _within(field: Layout, bits: i64) -> int:
    """The number that the field's type makes of these bits."""
    number, lowest, beyond = int(bits), field.lowest, field.beyond
    if field.form == layout.ZIGZAG:
        number %= beyond - lowest
        return number >> 1 ^ -(number & 1)
    return number if lowest <= number < beyond else (number - lowest) % (beyond - lowest) + lowest


def _double(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
