"""Reading stored telemetry from a file or standard input, as a stream.

    with Source(path) as source:
        for item in read_requests(source):
            ...

`Source.records` gives the documents of any JSON or OTLP file, and `read_requests` the OTLP requests
among them. In both, what cannot be read is reported in its place and costs nothing else.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

from google.protobuf.message import DecodeError

from gapline.errors import BadInputError
from gapline.otlp.json import requests_in_json
from gapline.otlp.messages import SHALLOW, Messages
from gapline.otlp.records import Record, cut_records
from gapline.otlp.signals import Signal

__all__ = ["BadRecord", "Record", "Request", "Source", "read_requests", "requests_in"]

_CHUNK_BYTES = 2**18
# This cannot occur inside a string, where quotes are escaped.
_REQUEST_START = re.compile(rb'(?=\{"resource(?:Spans|Metrics|Logs)":)')
_ENVELOPE = Messages(opaque=["trace.v1.Span"])


@dataclass(frozen=True, slots=True)
class Request:
    line: int
    signal: Signal
    data: bytes
    """Protobuf wire bytes, whichever encoding the file had."""


@dataclass(frozen=True, slots=True)
class BadRecord:
    line: int
    cause: str


class Source:
    """An open file, or standard input for `-`. Raises BadInputError if it cannot be opened."""

    def __init__(self, path: Path | str) -> None:
        self._is_stdin = str(path) == "-"
        self.name = "standard input" if self._is_stdin else str(path)
        self.consumed = 0
        """Bytes read so far, counted before decompression."""
        self.total: int | None = None
        """What `consumed` will reach, unless the source is a pipe."""
        try:
            self._file: BinaryIO = sys.stdin.buffer if self._is_stdin else open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise BadInputError(f"cannot read {self.name}: {error.strerror}") from None
        if not self._is_stdin and stat.S_ISREG((status := os.stat(path)).st_mode):
            self.total = status.st_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._is_stdin:
            self._file.close()

    def records(self) -> Iterator[Record]:
        """Every record in order, without blank lines. A source can be read once."""
        return cut_records(self._chunks())

    def _chunks(self) -> Iterator[bytes]:
        try:
            while chunk := self._file.read(_CHUNK_BYTES):
                self.consumed += len(chunk)
                yield chunk
        except OSError as error:
            raise BadInputError(f"the rest cannot be read: {error.strerror}") from None


def read_requests(source: Source) -> Iterator[Request | BadRecord]:
    for record in source.records():
        yield from requests_in(record)


def requests_in(record: Record) -> list[Request | BadRecord]:
    """The OTLP requests in a record, which is nearly always one, or why it has none."""
    if record.problem:
        return [BadRecord(record.line, record.problem)]
    try:
        return _decode(record.line, record.data, record.is_protobuf)
    except BadInputError as error:
        return _pull_apart(record) or [BadRecord(record.line, str(error))]


def _decode(line: int, data: bytes, is_protobuf: bool) -> list[Request | BadRecord]:
    found = [(_signal_of(data), data)] if is_protobuf else requests_in_json(data)
    return [Request(line, signal, request) for signal, request in found]


def _pull_apart(record: Record) -> list[Request | BadRecord]:
    """Requests that share a line, as after `cat`, or a restart that appended to a torn line."""
    if record.is_protobuf or not record.data.startswith(b"{"):
        return []
    parts = list(filter(None, _REQUEST_START.split(record.data)))
    if len(parts) < 2:
        return []
    items = [item for part in parts for item in requests_in(Record(record.line, part))]
    return items if any(isinstance(item, Request) for item in items) else []


def _signal_of(request: bytes) -> Signal:
    """Protobuf does not name its type, and the three requests differ only in their items."""
    resources = _ENVELOPE.parse(Signal.TRACES, request).resource_spans
    items = (item for each in resources for scope in each.scope_spans for item in scope.spans)
    first = next(items, b"")
    span, metric, log = (
        _parse_known(name, first)
        for name in ("trace.v1.Span", "metrics.v1.Metric", "logs.v1.LogRecord")
    )
    if (len(span.trace_id), len(span.span_id)) != (16, 8) and metric.WhichOneof("data"):
        signal = Signal.METRICS
    else:
        signal = Signal.LOGS if log.ByteSize() > span.ByteSize() else Signal.TRACES
    SHALLOW.parse(signal, request)
    return signal


def _parse_known(name: str, item: bytes) -> Any:
    """As much of `item` as makes sense for this type of message."""
    try:
        message = SHALLOW[name].FromString(item)
    except DecodeError:
        return SHALLOW[name]()
    message.DiscardUnknownFields()
    return message
