"""Attributes on the wire: noting those that the classifier reads, and writing gapline's own."""

from typing import Final, final

from librt.strings import read_f64_le, read_u16_be
from librt.vecs import vec
from mypy_extensions import i64

from gapline.budget.reading import Attributes, signed
from gapline.conventions.classify import Classifier
from gapline.hashtable import ABSENT, HashTable, fingerprint, fingerprint_of
from gapline.otlp.framing import (
    MalformedError,
    content_of,
    field_at,
    fields,
    framed,
    header,
    varint_at,
)
from gapline.wire import tags

_LENGTH_BITS: Final = 31


@final
class WireAttributes(Attributes):
    """It remembers where the values are, and decodes one only when asked."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        keys = [key.encode(errors="replace") for key in classifier.keys]
        self._slots: Final = HashTable(1)  # A key's row is its slot.
        # Most keys are told from ours by their length and two of their letters.
        self._likely: Final = vec[i64]([0] * 256)
        for key in keys:
            self._slots.add(fingerprint_of(key))
            self._likely[_letters(key, 0, len(key))] |= 1 << (len(key) & _LENGTH_BITS)
        self._is_compared: Final = vec[bool](
            [key in classifier.compared_keys for key in classifier.keys]
        )
        self._starts: Final = vec[i64]([0] * len(keys))  # 0 where the key is absent
        self._ends: Final = vec[i64]([0] * len(keys))
        self._present: Final = vec[i64]([0] * len(keys))
        self._count: i64 = 0
        self._data = b""

    def begin(self, data: bytes) -> None:
        for at in range(self._count):
            self._starts[self._present[at]] = 0
        self._data, self.signature, self._count = data, 0, 0

    def note(self, start: i64, end: i64) -> None:
        """Read one attribute. A damaged one costs nothing but itself."""
        try:
            self._note(self._data, start, end)
        except MalformedError:
            return

    def present(self) -> list[int]:
        return [self._present[at] for at in range(self._count)]

    def value(self, slot: i64) -> object:
        return scalar(self._data, self._starts[slot], self._ends[slot])

    def count(self, slot: i64) -> i64:
        start, end = self._starts[slot], self._ends[slot]
        if (
            1 < end - start < 9
            and i64(self._data[start]) == tags.INT
            and i64(self._data[end - 1]) < 0x80
        ):
            return varint_at(self._data, start + 1, end)[0]  # short, so not huge or negative
        return super().count(slot)

    def text(self, slot: i64) -> bytes:
        start, end = self._starts[slot], self._ends[slot]
        is_short = _is_short_text(self._data, start, end)
        return self._data[start + 2 : end] if is_short else super().text(slot)

    def text_key(self, slot: i64) -> i64:
        start, end = self._starts[slot], self._ends[slot]
        is_short = _is_short_text(self._data, start, end)
        return fingerprint(self._data, start + 2, end) if is_short else super().text_key(slot)

    def has(self, slot: i64) -> bool:
        return self._starts[slot] != 0

    def _note(self, data: bytes, at: i64, end: i64) -> None:
        slot: i64 = ABSENT
        value_start, value_end = end, end
        while at < end:
            tag, start, at = field_at(data, at, end)
            if tag == tags.KEY:
                slot = self._slot_of(data, start, at)
                if slot == ABSENT:
                    return
            elif tag == tags.VALUE:
                value_start, value_end = start, at
        if slot != ABSENT:
            if not self._starts[slot]:
                count = self._count
                self._present[count] = slot
                self._count += 1
            self._starts[slot] = value_start
            self._ends[slot] = value_end
            value = fingerprint(data, value_start, value_end) if self._is_compared[slot] else i64(0)
            self.signature = signed(self.signature, self._slots.get(slot, 0), value)

    def _slot_of(self, data: bytes, start: i64, end: i64) -> i64:
        letters = _letters(data, start, end)
        if not self._likely[letters] >> (end - start & _LENGTH_BITS) & 1:
            return ABSENT
        return self._slots.find(fingerprint(data, start, end))


def _letters(data: bytes, start: i64, end: i64) -> i64:
    return i64(data[end - 1]) + 8 * i64(data[start + end >> 1]) & 0xFF if start < end else i64(0)


def _is_short_text(data: bytes, start: i64, end: i64) -> bool:
    """Whether an AnyValue is a tag, a length of one byte and that much text, which is not none."""
    size = end - start - 2
    return 0 < size < 0x80 and i64(read_u16_be(data, start)) == tags.STRING << 8 | size


def scalar(data: bytes, start: i64, end: i64) -> object:
    """An AnyValue. None if it is no scalar, or is damaged."""
    try:
        tag, start, stop = field_at(data, start, end)
    except MalformedError:
        return None
    if tag == tags.STRING:
        return data[start:stop].decode("utf-8", "replace")
    if tag == tags.BOOL:
        return varint_at(data, start, stop)[0] != 0
    if tag == tags.INT:
        return varint_at(data, start, stop)[0]
    return read_f64_le(data, start) if tag == tags.DOUBLE else None


def key_of(attribute: bytes) -> bytes:
    try:
        return content_of(attribute, tags.KEY)
    except MalformedError:
        return b""


def scalars(message: bytes, tag: i64, keys: list[str]) -> dict[str, object]:
    """Those of `keys` that are among a message's attributes."""
    found: dict[str, object] = {}
    for field in fields(message):
        if field.tag == tag and (key := key_of(field.content()).decode(errors="replace")) in keys:
            value = content_of(field.content(), tags.VALUE)
            found[key] = scalar(value, 0, len(value))
    return found


def encode_attribute(key: str, value: str | int, tag: i64 = tags.ATTRIBUTE) -> bytes:
    """Bytes that add it to any encoded span, or by its tag record, that they are appended to."""
    if isinstance(value, str):
        encoded = framed(tags.STRING, value.encode(errors="replace"))
    else:
        encoded = header(tags.BOOL if isinstance(value, bool) else tags.INT, int(value))
    return framed(tag, framed(tags.KEY, key.encode()) + framed(tags.VALUE, encoded))
