"""Attributes on the wire: noting those that the classifier reads, and writing gapline's own."""

from typing import Final, final

from librt.strings import read_f64_le
from librt.vecs import vec
from mypy_extensions import i64

from gapline.budget.reading import Attributes, signed
from gapline.conventions.classify import Classifier
from gapline.hashtable import ABSENT, HashTable, fingerprint, fingerprint_of
from gapline.otlp.cursor import Cursor, MalformedError, content_of, fields, framed, header
from gapline.wire import tags

_LENGTH_BITS: Final = 31


@final
class WireAttributes(Attributes):
    """It remembers where the values are, and decodes one only when asked."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        keys = [key.encode(errors="replace") for key in classifier.keys]
        self._slots: Final = HashTable(1)  # A key's row is its slot.
        # Most keys are told from ours by their length and last letter alone.
        self._likely: Final = vec[i64]([0] * 256)
        for key in keys:
            self._slots.add(fingerprint_of(key))
            self._likely[key[-1] if key else 0] |= 1 << (len(key) & _LENGTH_BITS)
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

    def note(self, cursor: Cursor, end: i64) -> None:
        """Read the attribute that ends at `end`. A damaged one costs nothing but itself."""
        try:
            self._note(cursor, end)
        except MalformedError:
            cursor.at = end

    def present(self) -> list[int]:
        return [self._present[at] for at in range(self._count)]

    def value(self, slot: i64) -> object:
        return scalar(self._data, self._starts[slot], self._ends[slot])

    def count(self, slot: i64) -> i64:
        start, end = self._starts[slot], self._ends[slot]
        if 1 < end - start < 9 and self._data[start] == tags.INT and self._data[end - 1] < 0x80:
            return Cursor(self._data, start + 1).varint(end)  # short, so neither huge nor negative
        return super().count(slot)

    def text(self, slot: i64) -> bytes:
        start, end = self._starts[slot], self._ends[slot]
        is_short = 2 <= end - start < 130 and i64(self._data[start + 1]) == end - start - 2
        if is_short and self._data[start] == tags.STRING:
            return self._data[start + 2 : end]
        return super().text(slot)

    def has(self, slot: i64) -> bool:
        return self._starts[slot] != 0

    def _note(self, cursor: Cursor, end: i64) -> None:
        slot: i64 = ABSENT
        start, stop = end, end
        while cursor.at < end:
            tag = cursor.varint(end)
            if tag == tags.KEY:
                key_end = cursor.content_end(end)
                slot = self._slot_of(cursor.data, cursor.at, key_end)
                cursor.at = end if slot == ABSENT else key_end
            elif tag == tags.VALUE:
                stop = cursor.content_end(end)
                start, cursor.at = cursor.at, stop
            else:
                cursor.skip(tag, end)
        if slot != ABSENT:
            if not self._starts[slot]:
                self._present[self._count] = slot
                self._count += 1
            self._starts[slot], self._ends[slot] = start, stop
            value = fingerprint(cursor.data, start, stop) if self._is_compared[slot] else i64(0)
            self.signature = signed(self.signature, self._slots.get(slot, 0), value)

    def _slot_of(self, data: bytes, start: i64, end: i64) -> i64:
        if end == start:
            return ABSENT
        last = i64(data[end - 1])
        if not self._likely[last] >> (end - start & _LENGTH_BITS) & 1:
            return ABSENT
        return self._slots.find(fingerprint(data, start, end))


def scalar(data: bytes, start: i64, end: i64) -> object:
    """An AnyValue. None if it is no scalar, or is damaged."""
    cursor = Cursor(data, start)
    try:
        tag = cursor.varint(end)
        if tag == tags.STRING:
            stop = cursor.content_end(end)
            return data[cursor.at : stop].decode("utf-8", "replace")
        if tag == tags.BOOL:
            return cursor.varint(end) != 0
        if tag == tags.INT:
            return cursor.varint(end)
        if tag == tags.DOUBLE:
            cursor.skip(tag, end)
            return read_f64_le(data, cursor.at - 8)
    except MalformedError:
        pass
    return None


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
