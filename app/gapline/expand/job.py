"""Expanding stored requests in any order, with the content on disk and not in memory."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from gapline.apply.outputs import Outputs
from gapline.content.node import Node
from gapline.errors import BadInputError
from gapline.expand.records import BATCH_BYTES, Records
from gapline.exporters.items import Item, items_in, request_of
from gapline.history.folding import REFERENCES
from gapline.history.references import Reference
from gapline.history.unfolding import references_in, unfold
from gapline.otlp.files import Request
from gapline.otlp.framing import MalformedError, content_of
from gapline.otlp.messages import SHALLOW
from gapline.otlp.signals import Signal
from gapline.wire import tags
from gapline.wire.tree import close_span, open_span

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE envelopes (number INTEGER PRIMARY KEY, request, resource, scope);
CREATE TABLE spans (number INTEGER PRIMARY KEY, envelope, id, is_waiting, content);
CREATE INDEX by_id ON spans (id);
"""
_OPEN_SOURCES = 8

ABSENT = "references to a span that is not in the input"
CHANGED = "references to content that was cut, changed or lost after gapline sent it"
UNREADABLE = "spans whose gap.references is damaged, or from a later gapline"


class Job:
    """SQLite's unnamed database is a private temporary file, which goes when it is closed."""

    def __init__(self, outputs: Outputs) -> None:
        self.restored = 0
        self.failures: Counter[str] = Counter()
        self._outputs = outputs
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self._records = Records(self._database, self.failures)
        self._requests = 0
        self._open = lru_cache(_OPEN_SOURCES)(self._open_source)

    def close(self) -> None:
        self._database.close()

    def take(self, request: Request) -> None:
        """Raises BadInputError, with nothing changed, if the request cannot be read."""
        if request.signal is Signal.METRICS:
            self._outputs.write(request.signal, request.data)
            return
        SHALLOW.parse(request.signal, request.data)
        if request.signal is Signal.LOGS:
            self._records.take(request.data)
        else:
            self._take_spans(request.data)

    def _take_spans(self, request: bytes) -> None:
        try:
            spans = [(item, _id_of(item.content)) for item in items_in(Signal.TRACES, request)]
        except MalformedError as error:
            raise BadInputError(f"not an OTLP traces request in protobuf: {error}") from None
        self._requests += 1
        execute, envelope, number = self._database.execute, None, None
        for (_, resource, scope, content), span_id in spans:
            if envelope != (envelope := (self._requests, resource, scope)):
                number = execute("INSERT INTO envelopes VALUES (NULL, ?, ?, ?)", envelope).lastrowid
            row = (number, span_id, REFERENCES in content, content)
            execute("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?)", row)

    def finish(self) -> None:
        self._outputs.write(Signal.TRACES, b"")
        for batch in self._batches():
            self._outputs.write(Signal.TRACES, request_of(batch))
        for request in self._records.expanded():
            self._outputs.write(Signal.LOGS, request)
        self.restored += self._records.restored

    def _batches(self) -> Iterator[list[Item]]:
        """The input's requests, in parts where they have grown large."""
        execute, batch, size, last = self._database.execute, list[Item](), 0, 1
        for number in range(1, execute("SELECT count(*) FROM spans").fetchone()[0] + 1):
            self._expand(number)
            request, resource, scope, content = execute(
                "SELECT request, resource, scope, content FROM spans "
                "JOIN envelopes ON envelopes.number = envelope WHERE spans.number = ?",
                [number],
            ).fetchone()
            if request != last or size > BATCH_BYTES:
                yield batch
                batch, size, last = [], 0, request
            batch.append(Item(0, resource, scope, content))
            size += len(content)
        yield batch

    def _expand(self, wanted: int) -> None:
        """Sources go first. A run can be longer than Python's stack is deep."""
        execute, stack = self._database.execute, [(wanted, False)]
        while stack:
            number, has_sources = stack.pop()
            row = execute(
                "SELECT id, content FROM spans WHERE number = ? AND (is_waiting OR ?)",
                [number, has_sources],
            ).fetchone()
            if row is None:
                continue
            span = open_span(row[1])
            if (found := references_in(span)) is None:
                self.failures[UNREADABLE] += 1
            sources = {_source_id(each, row[0]) for each in found or ()}
            if has_sources or not found:
                self._unfold(number, row[0], span, found or [])
            else:
                # From here on it is not waited for, so references in a circle come to an end.
                execute("UPDATE spans SET is_waiting = 0 WHERE number = ?", [number])
                stack += [(number, True), *((n, False) for id in sources for n in self._with(id))]

    def _unfold(self, number: int, own_id: str, span: Node, found: list[Reference]) -> None:
        def sources(reference: Reference) -> list[Node]:
            return [self._open(each) for each in self._with(_source_id(reference, own_id))]

        remaining = unfold(span, found, sources)
        self.restored += len(found) - len(remaining)
        for each in remaining:
            self.failures[CHANGED if self._with(_source_id(each, own_id)) else ABSENT] += 1
        content = close_span(span) if span.is_changed else span.source
        self._database.execute(
            "UPDATE spans SET is_waiting = 0, content = ? WHERE number = ?", [content, number]
        )

    def _with(self, span_id: str) -> list[int]:
        """An input may have a span more than once: as it was cut, and as it was set aside."""
        rows = self._database.execute("SELECT number FROM spans WHERE id = ? LIMIT 4", [span_id])
        return [number for (number,) in rows]

    def _open_source(self, number: int) -> Node:
        row = self._database.execute("SELECT content FROM spans WHERE number = ?", [number])
        return open_span(row.fetchone()[0])


def _id_of(span: bytes) -> str:
    return (content_of(span, tags.TRACE_ID) + content_of(span, tags.SPAN_ID)).hex()


def _source_id(reference: Reference, own_id: str) -> str:
    return (reference.trace or own_id[:32]) + reference.span
