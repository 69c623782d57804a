"""Cutting a stream of bytes into records, by what the bytes look like."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count

import msgspec

from gapline.errors import BadInputError
from gapline.otlp.compression import TooLargeError, decompress, decompress_stream, encoding_of
from gapline.otlp.json.syntax import is_cut_short, parse_json

MAX_RECORD_BYTES = 512 * 2**20

_HEAD_BYTES = 2**16
_TORN = "the file ends in the middle of this record"
# A 4-byte big-endian length, then the start of protobuf, of JSON or of a zstd frame.
_LENGTH_PREFIX = re.compile(rb"[\x00-\x08].{3}(?<!\x00{4})(?:\n|\{|\x28\xb5\x2f\xfd)", re.DOTALL)
# A request opens with the same byte as a blank line, but no text holds the tag of its scopes, 0x12.
_BARE_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f](?:\x12|[\n\x1a].*\x12)", re.DOTALL)


class Record(msgspec.Struct, gc=False):
    """One JSON document or protobuf message, not yet parsed."""

    line: int
    """The line on which it starts or, in a binary file, its place among the records. From 1."""
    data: bytes
    is_protobuf: bool = False
    problem: str | None = None
    """Set when the file is cut short or damaged here. `data` is then empty."""


def cut_records(chunks: Iterable[bytes]) -> Iterator[Record]:
    """The records of a file in any supported layout, plain, gzip or zstd."""
    stream = _Stream(chunks)
    if (encoding := encoding_of(stream.head)) != "identity":
        stream = _Stream(decompress_stream(encoding, stream))
    if stream.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stream = _Stream(_from_utf16(stream))
    if _LENGTH_PREFIX.match(stream.head):
        return _length_prefixed(stream)
    if _BARE_PROTOBUF.match(stream.head):
        return _bare_protobuf(stream)
    return chain.from_iterable(_text(stream))


class _Stream:
    """Chunks whose first bytes can be looked at, and which end quietly at damage and note it."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.damage: str | None = None
        self._chunks = self._until_damage(chunks)
        self.head = b""
        for chunk in self._chunks:
            self.head += chunk
            if len(self.head) >= _HEAD_BYTES:
                break

    def _until_damage(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            yield from chunks
        except BadInputError as error:
            self.damage = str(error)

    def __iter__(self) -> Iterator[bytes]:
        """Raises BadInputError at the damage, after yielding all that precedes it."""
        yield self.head
        yield from self._chunks
        if self.damage:
            raise BadInputError(self.damage)


def _from_utf16(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """What `>` writes in Windows PowerShell."""
    return map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))


def _bare_protobuf(chunks: Iterable[bytes]) -> Iterator[Record]:
    data = bytearray()
    try:
        for chunk in chunks:
            data += chunk
            _check_size(len(data))
    except BadInputError as error:
        yield Record(1, b"", True, str(error))
    else:
        yield Record(1, bytes(data), True)


def _length_prefixed(chunks: Iterable[bytes]) -> Iterator[Record]:
    numbers = count(1)
    buffer = bytearray()
    try:
        for chunk in chunks:
            buffer += chunk
            while len(buffer) >= 4:
                end = 4 + _check_size(int.from_bytes(buffer[:4]))
                if len(buffer) < end:
                    break
                yield _unpack(next(numbers), bytes(buffer[4:end]))
                del buffer[:end]
        if buffer:
            raise BadInputError(_TORN)
    except BadInputError as error:
        yield Record(next(numbers), b"", True, str(error))


def _unpack(number: int, payload: bytes) -> Record:
    try:
        data = decompress(encoding_of(payload), payload, MAX_RECORD_BYTES)
    except BadInputError as error:
        return Record(number, b"", True, str(error))
    return Record(number, data, not data.startswith(b"{"))


def _text(chunks: Iterable[bytes]) -> Iterator[Iterable[Record]]:
    """Records a block at a time, so that plain JSON lines cost no Python code each."""
    documents = _Documents()
    number = 1
    unfinished = bytearray()  # What follows the last line end.
    damage = None
    try:
        for chunk in chunks:
            if end := chunk.rfind(b"\n") + 1:
                block = b"".join((unfinished, chunk[:end]))
                unfinished.clear()
                lines = block.splitlines()
                if not documents.is_open and _is_one_object_a_line(block, lines):
                    yield map(Record, count(number), lines)
                else:
                    yield documents.feed(number, lines)
                number += len(lines)
            unfinished += chunk[end:]
            _check_size(documents.size + len(unfinished))
    except TooLargeError as error:
        yield [Record(documents.first if documents.is_open else number, b"", problem=str(error))]
        return
    except BadInputError as error:
        damage = str(error)
    lines = bytes(unfinished).splitlines()
    last = documents.feed(number, lines) + documents.close()
    if last and last[-1].data.startswith((b"{", b"[")) and is_cut_short(last[-1].data):
        last[-1] = Record(last[-1].line, b"", problem=damage or _TORN)
    elif damage:
        last.append(Record(number + len(lines), b"", problem=damage))
    yield last


def _is_one_object_a_line(block: bytes, lines: list[bytes]) -> bool:
    joint = b"}\r\n{" if block.endswith(b"\r\n") else b"}\n{"
    if block[:1] != b"{" or lines[-1][-1:] != b"}" or block.count(joint) != len(lines) - 1:
        return False
    # A short last line may open a document typed by hand, which goes on in the next block.
    return len(lines[-1]) > 1000 or not is_cut_short(lines[-1])


class _Documents:
    """Gathers lines into JSON documents by their layout, since parsing them twice would be slow.

    A line that opens a document without closing it sets a margin. Lines indented further belong to
    the document. A line at the margin starts the next one, unless JSON would need it to go on.
    """

    def __init__(self) -> None:
        self.size = 0
        self.first = 0
        self._lines: list[bytes] = []
        self._opening = b""
        self._margin = 0
        self._last_byte = b""
        self._doubtful: list[int] = []  # Lines at the margin that may belong to the document.

    @property
    def is_open(self) -> bool:
        return bool(self._lines)

    def feed(self, first_number: int, lines: list[bytes]) -> list[Record]:
        records: list[Record] = []
        for number, line in enumerate(lines, first_number):
            line = line.removeprefix(codecs.BOM_UTF8)
            text = line.strip()
            if self._lines:
                at_margin = bool(text) and line.find(text[:1]) <= self._margin
                if at_margin and text.startswith((b"}{", b"]{")):  # Files joined by `cat`.
                    self._add(text[:1], text[:1])
                    line = text = text[1:]
                if not at_margin or self._continues_with(text):
                    self._add(line, text)
                    if at_margin and self._closes_with(text):
                        records += self.close()
                    continue
                records += self.close()
            if _opens_document(text):
                self.first, self._opening, self._margin = number, text, line.find(text[:1])
                self._add(line, text)
            elif text:
                records.append(Record(number, text))
        return records

    def close(self) -> list[Record]:
        lines, doubtful = self._lines, self._doubtful
        self._lines, self._doubtful, self.size = [], [], 0
        if not lines:
            return []
        whole = b"\n".join(lines).strip()
        if not doubtful or _is_json(whole):
            return [Record(self.first, whole)]
        # The opening line was torn, and must not take the lines after it along.
        return [
            Record(self.first + start, b"\n".join(lines[start:end]).strip())
            for start, end in zip([0, *doubtful], [*doubtful, len(lines)], strict=True)
        ]

    def _continues_with(self, text: bytes) -> bool:
        if text.startswith((b"}", b"]")):
            return True
        if self._last_byte in b"{[,:" or text.startswith(b","):
            self._doubtful.append(len(self._lines))
            return True
        return False

    def _closes_with(self, text: bytes) -> bool:
        return not self._doubtful and (self._opening, text) in ((b"{", b"}"), (b"[", b"]"))

    def _add(self, line: bytes, text: bytes) -> None:
        self._lines.append(line)
        self._last_byte = text[-1:] or self._last_byte
        self.size += len(line) + 1


def _opens_document(text: bytes) -> bool:
    return text.startswith((b"{", b"[")) and (not text.endswith((b"}", b"]")) or is_cut_short(text))


def _is_json(data: bytes) -> bool:
    try:
        parse_json(data)
    except BadInputError:
        return False
    return True


def _check_size(size: int) -> int:
    if size > MAX_RECORD_BYTES:
        raise TooLargeError(f"a record is over {MAX_RECORD_BYTES:,} bytes, so reading stopped here")
    return size
