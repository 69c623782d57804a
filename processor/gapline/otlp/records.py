"""Cutting a stream of bytes into records, by what the bytes look like."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import msgspec

from gapline.errors import BadInputError
from gapline.otlp.compression import TooLargeError, decompress, decompress_stream, encoding_of
from gapline.otlp.json.syntax import end_of_value, is_cut_short
from gapline.otlp.segment import MAGIC, read_arrivals
from gapline.otlp.signals import Signal

MAX_RECORD_BYTES = 512 * 2**20
TORN = "the file ends in the middle of this record"

_HEAD_BYTES = 2**16
_FIRST_LOOK_BYTES = 2**12
# A 4-byte big-endian length, then the start of protobuf, of JSON or of a zstd frame.
_LENGTH_PREFIX = re.compile(rb"[\x00-\x08].{3}(?<!\x00{4})(?:\n|\{|\x28\xb5\x2f\xfd)", re.DOTALL)
# A request opens with the same byte as a blank line, but no text holds the tag of its scopes, 0x12.
_BARE_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f](?:\x12|[\n\x1a].*\x12)", re.DOTALL)
_OBJECT_LINES = re.compile(rb"(\{.*\}\n)+")
_BETWEEN_RECORDS = re.compile(rb"(?:[\s,]|\xef\xbb\xbf)*+")
_NOT_BETWEEN_MEMBERS = re.compile(r"[^\s,\[\]]", re.ASCII)
# Where text that is not JSON ends: at a line that cannot be its inside, or after a lone bracket.
_END_OF_BROKEN = re.compile(rb'(?=\n(?:[^\s"}\]]|[ \t]*\{".*\}[ \t]*\n))|\n[}\]][ \t]*(?=\n)')


class Record(msgspec.Struct, gc=False):
    """One JSON document or protobuf message, not yet parsed."""

    line: int
    """The line on which it starts or, in a binary file, its place among the records. From 1."""
    data: bytes
    is_protobuf: bool = False
    problem: str | None = None
    """Set when the file is cut short or damaged here. `data` is then empty."""
    signal: Signal | None = None
    """Set when the file says which it is."""


class Lines(NamedTuple):
    """Consecutive lines that each look like one JSON object, so that they can be read in bulk."""

    first: int
    last: int
    data: bytes
    """Each line ends with a line feed."""

    def records(self) -> Iterator[Record]:
        # Many times faster than `split` on long lines.
        return map(Record, count(self.first), (line[:-1] for line in io.BytesIO(self.data)))


def cut_records(chunks: Iterable[bytes]) -> Iterator[Record]:
    """The records of a file in any supported layout, plain, gzip or zstd."""
    for piece in cut_pieces(chunks):
        yield from piece.records() if isinstance(piece, Lines) else [piece]


def cut_pieces(chunks: Iterable[bytes]) -> Iterator[Record | Lines]:
    """The same records, with plain JSON lines left together."""
    stream = _Stream(chunks)
    if (encoding := encoding_of(stream.head)) != "identity":
        stream = _Stream(decompress_stream(encoding, stream))
    if stream.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stream = _Stream(_from_utf16(stream))
    if stream.head.startswith(MAGIC):
        return _segment(stream)
    if _LENGTH_PREFIX.match(stream.head):
        return _length_prefixed(stream)
    if _BARE_PROTOBUF.match(stream.head):
        return _bare_protobuf(stream)
    return _Text(stream).pieces()


def objects_in(record: Record) -> tuple[list[Record], Record | None]:
    """The members of an array, or objects that share a line, and what follows the last good one."""
    text = record.data.decode("latin-1")
    objects: list[Record] = []
    line, start, end = record.line, 0, 0
    while following := _NOT_BETWEEN_MEMBERS.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        end, is_whole = end_of_value(text, start) if text[start] == "{" else (start, False)
        if not is_whole:
            return objects, Record(line, record.data[start:])
        objects.append(Record(line, record.data[start:end]))
    return objects, None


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


def _segment(chunks: Iterable[bytes]) -> Iterator[Record]:
    number = 0
    try:
        for number, arrival in enumerate(read_arrivals(chunks), 1):
            yield Record(number, arrival.request, True, signal=arrival.label.signal)
    except BadInputError as error:
        yield Record(number + 1, b"", True, str(error))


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
            raise BadInputError(TORN)
    except BadInputError as error:
        yield Record(next(numbers), b"", True, str(error))


def _unpack(number: int, payload: bytes) -> Record:
    try:
        data = decompress(encoding_of(payload), payload, MAX_RECORD_BYTES)
    except BadInputError as error:
        return Record(number, b"", True, str(error))
    return Record(number, data, not data.startswith(b"{"))


class _Text:
    """JSON documents of any layout, among whatever else a program printed."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._damage: str | None = None
        self._blocks = self._whole_lines(chunks)
        self._ahead = bytearray()  # Read, and not yet given out. It ends with a line end.
        self._line = 1

    def pieces(self) -> Iterator[Record | Lines]:
        try:
            for block in self._blocks:
                self._ahead += block
                while self._skip_to_record():
                    yield from self._take_lines() or self._take_record()
        except TooLargeError as error:
            self._damage = str(error)
        if self._damage:
            yield Record(self._line, b"", problem=self._damage)

    def _whole_lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        unfinished = bytearray()
        try:
            for chunk in chunks:
                if end := chunk.rfind(b"\n") + 1:
                    yield _with_plain_line_ends(b"".join((unfinished, chunk[:end])))
                    unfinished.clear()
                unfinished += chunk[end:]
                _check_size(len(unfinished))
        except TooLargeError:
            raise
        except BadInputError as error:
            self._damage = str(error)
        if unfinished:
            yield _with_plain_line_ends(b"".join((unfinished, b"\n")))

    def _read_on(self) -> bool:
        block = next(self._blocks, b"")
        self._ahead += block
        return bool(block)

    def _take(self, size: int) -> bytes:
        taken = bytes(memoryview(self._ahead)[:size])
        del self._ahead[:size]
        self._line += taken.count(b"\n")
        return taken

    def _skip_to_record(self) -> bool:
        if between := _BETWEEN_RECORDS.match(self._ahead):
            self._take(between.end())
        return bool(self._ahead)

    def _take_lines(self) -> list[Lines]:
        found = _OBJECT_LINES.match(self._ahead)
        if not found:
            return []
        last, size = found.span(1)
        if is_cut_short(self._ahead[last:size]):  # It opens a document typed by hand.
            size = last
        first, data = self._line, self._take(size)
        return [Lines(first, self._line - 1, data)] if data else []

    def _take_record(self) -> list[Record]:
        line = self._line
        record = Record(line, self._take(_check_size(self._size_of_record())).rstrip())
        if not record.data.startswith((b"{", b"[")):
            return [record]
        is_one_object = record.data.startswith(b"{") and record.data.endswith(b"}")
        members, rest = ([], None) if is_one_object else objects_in(record)
        if self._is_torn(record.data):
            problem, self._damage = self._damage or TORN, None
            return [*members, Record((rest or record).line, b"", problem=problem)]
        return [*members, *filter(None, [rest])] if members else [record]

    def _is_torn(self, data: bytes) -> bool:
        if not is_cut_short(data):
            return False
        while not self._skip_to_record():
            if not self._read_on():
                return True
        return False

    def _size_of_record(self) -> int:
        line = bytes(self._ahead[: self._ahead.index(b"\n")]).rstrip()
        if not line.startswith((b"{", b"[")):
            return len(line)
        goes_on = is_cut_short(line)
        if line.endswith((b"}", b"]")) and not goes_on:
            return len(line)
        size = self._size_of_document() or (self._size_of_broken() if goes_on else 0)
        return max(size, len(line))

    def _size_of_document(self) -> int | None:
        """Shows the parser ever more lines, until it finds the document's end or a fault."""
        wanted = _FIRST_LOOK_BYTES
        while True:
            while len(self._ahead) <= wanted and self._read_on():
                pass
            size = self._ahead.find(b"\n", wanted) + 1 or len(self._ahead)
            end, is_whole = end_of_value(self._ahead[:size].decode("latin-1"))
            if is_whole:
                return end
            if end < size or size <= wanted:
                return None
            wanted = min(4 * _check_size(size), MAX_RECORD_BYTES)

    def _size_of_broken(self) -> int:
        searched = 0
        while not (end := _END_OF_BROKEN.search(self._ahead, searched)):
            searched = _check_size(len(self._ahead)) - 1
            if not self._read_on():
                return searched
        return end.end()


def _with_plain_line_ends(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _check_size(size: int) -> int:
    if size > MAX_RECORD_BYTES:
        raise TooLargeError(f"a record is over {MAX_RECORD_BYTES:,} bytes, so reading stopped here")
    return size
