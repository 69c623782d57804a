"""Attributes on the wire: noting those that the classifier reads, and writing gapline's own."""

from typing import Final, final

from librt.strings import read_f64_le, read_u16_be
from librt.vecs import vec
from mypy_extensions import i64

from gapline.budget.reading import Attributes, signed
from gapline.conventions.classify import Classifier
from gapline.fingerprints import fingerprint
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
from gapline.wire.keys import Key, Keys


@final
class WireAttributes(Attributes):
    """It remembers where the values are, and decodes one only when asked."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self._keys: Final = Keys(classifier)
        self._present: Final = vec[i64]([0] * len(classifier.keys))  # slots
        self._count: i64 = 0
        self._data = b""

    def begin(self, data: bytes) -> None:
        for at in range(self._count):
            self._keys.by_slot[self._present[at]].end = 0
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
        start, end = self._place_of(slot)
        return scalar(self._data, start, end)

    def count(self, slot: i64) -> i64:
        start, end = self._place_of(slot)
        data = self._data
        if 1 < end - start < 9 and i64(data[start]) == tags.INT and i64(data[end - 1]) < 0x80:
            return varint_at(data, start + 1, end)[0]  # short, so neither huge nor negative
        return super().count(slot)

    def text(self, slot: i64) -> bytes:
        start, end = self._place_of(slot)
        is_short = _is_short_text(self._data, start, end)
        return self._data[start + 2 : end] if is_short else super().text(slot)

    def text_key(self, slot: i64) -> i64:
        start, end = self._place_of(slot)
        is_short = _is_short_text(self._data, start, end)
        return fingerprint(self._data, start + 2, end) if is_short else super().text_key(slot)

    def has(self, slot: i64) -> bool:
        return self._keys.by_slot[slot].end != 0

    def _place_of(self, slot: i64) -> tuple[i64, i64]:
        key = self._keys.by_slot[slot]
        return (key.start, key.end) if key.end else (i64(0), i64(0))

    def _note(self, data: bytes, at: i64, end: i64) -> None:
        key: Key | None = None
        value_start, value_end = end, end
        while at < end:
            tag, start, at = field_at(data, at, end)
            if tag == tags.KEY:
                key = self._keys.find(data, start, at)
                if key is None:
                    return
            elif tag == tags.VALUE:
                value_start, value_end = start, at
        if key is not None:
            if not key.end:
                self._present[self._count] = key.slot
                self._count += 1
            key.start, key.end = value_start, value_end
            value = fingerprint(data, value_start, value_end) if key.is_compared else i64(0)
            self.signature = signed(self.signature, key.fingerprint, value)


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
