"""Recognising each record of a source by its content."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from gapline.audit.model import Format, Shortfall, Source
from gapline.audit.readers import console, jaeger, otlp
from gapline.audit.readers.event_log import REQUIRED, EventLog
from gapline.audit.readers.runs import Runs
from gapline.errors import BadInputError
from gapline.otlp.files import BadRecord, Record, requests_in
from gapline.otlp.json import parse_json

_TORN = "the file ends in the middle"
_OTLP_KEY = r"(?:resource_?(?:[Ss]pans|[Ll]ogs|[Mm]etrics)|batches)"
# Spares a request of many megabytes from being parsed just to learn what it is.
_OPENS_AS_OTLP = re.compile(rb'[\s\[]*\{\s*"%s"' % _OTLP_KEY.encode()).match
_is_otlp_key = re.compile(_OTLP_KEY).fullmatch


class RecordReader:
    def __init__(self, source: Source, runs: Runs) -> None:
        self._source = source
        self._runs = runs
        self._log = EventLog(source, runs)

    def read(self, records: Iterable[Record]) -> None:
        for record in self._log.take_usual_lines(records):
            self._read_any(record)
        self._log.finish()

    def _read_any(self, record: Record) -> None:
        try:
            if record.problem:
                torn = record.problem.startswith(_TORN)
                shortfall = Shortfall.TORN_LINE if torn else Shortfall.TRUNCATED
                self._source.fall_short(shortfall, f"line {record.line}: {record.problem}")
                raise BadInputError(record.problem)
            if record.is_protobuf or _OPENS_AS_OTLP(record.data):
                self._read_otlp(record)
            else:
                self._read_json(record, parse_json(record.data))
        except BadInputError as error:
            self._source.bad_lines.append({"line": record.line, "error": str(error)})

    def _read_json(self, record: Record, document: Any) -> None:
        if isinstance(document, list) and document and all(type(d) is dict for d in document):
            for member in _members(record.data, document):
                self._read_any(Record(record.line, member))
        elif not isinstance(document, dict):
            raise BadInputError(f"expected a JSON object, found {document!r:.60}")
        elif str(document.get("stage")).strip().lower() == "gap":
            self._log.add_receipt(document, record.data)
            self._source.format = self._source.format or Format.EVENT_LOG
        elif not (missing := [key for key in REQUIRED if document.get(key) in (None, "")]):
            self._log.add_unusual_line(record.data)
            self._source.format = Format.EVENT_LOG
        elif console.is_console_span(document):
            console.read_console_span(document, record.data, self._source, self._runs)
            self._source.format = Format.CONSOLE
        elif jaeger.is_jaeger(document):
            answer = jaeger.as_answer(document)
            jaeger.read_answer(answer, self._source, self._runs)
            if answer.data:
                self._source.format = Format.JAEGER
        elif any(map(_is_otlp_key, document)):
            self._read_otlp(record)
        elif document or self._source.format is Format.EVENT_LOG:  # `{}` is an empty request
            self._source.bad_lines.append({"line": record.line, "missing": missing})

    def _read_otlp(self, record: Record) -> None:
        for request in requests_in(record):
            if isinstance(request, BadRecord):
                raise BadInputError(request.cause)
            otlp.read_request(request.signal, request.data, self._source, self._runs)
            self._source.format = Format.OTLP


def _members(array: bytes, parsed: list[Any]) -> list[bytes]:
    """The elements of a JSON array, such as `jq --slurp` makes of a log."""
    try:
        return list(map(bytes, msgspec.json.decode(array, type=list[msgspec.Raw])))
    except ValueError:
        return [json.dumps(member).encode() for member in parsed]
