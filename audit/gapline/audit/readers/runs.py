"""Sorting what the readers find into runs."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from gapline.audit.model import Event, Evidence, LogRecord, Run, Source, Span
from gapline.audit.store import Store


class ReceiptLine(NamedTuple):
    fields: dict[str, Any]
    text: bytes
    source: Source


class Runs:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._runs: dict[str | Source, Run] = {}
        self._seen_spans: set[Hashable] = set()
        self._logs: list[tuple[LogRecord, Source]] = []
        self._receipt_lines: list[tuple[ReceiptLine, Run | None, int]] = []
        self._runs_of: dict[Source, dict[Run, None]] = defaultdict(dict)

    def run(self, run_id: str | None, source: Source) -> Run:
        """The run with this id. What has no id is one run for each source."""
        run = self._runs.get(run_id or source)
        if run is None:
            run = Run(run_id or source.name, self.store, anonymous=not run_id)
            self._runs[run_id or source] = run
        self._found_in(source, run)
        return run

    def add_span(self, span: Span, run_id: str | None, source: Source, digest: Hashable) -> None:
        """Two spans may share an id, so a resend is told by its ordinal or its `digest`."""
        run = self.run(run_id or span.trace_id, source)
        identity = (run, span.trace_id, span.span_id, span.ordinal or digest)
        if span.span_id and identity in self._seen_spans:
            run.resent.append(span.ordinal)
        else:
            self._seen_spans.add(identity)
            run.spans.append(span)

    def add_log(self, record: LogRecord, source: Source) -> None:
        self._logs.append((record, source))

    def add_events(
        self,
        source: Source,
        events: list[Event],
        receipts: Sequence[tuple[ReceiptLine, int]],
        names_runs: bool,
    ) -> None:
        """One source's lines. Each receipt comes with the number of events before it."""
        done = 0
        for receipt, position in receipts:
            self._extend(source, events[done:position], names_runs)
            done = position
            named = self._runs.get(_named_run(receipt.fields) or source, self._runs.get(source))
            self._receipt_lines.append((receipt, named, len(named.events) if named else 0))
        self._extend(source, events[done:] if done else events, names_runs)

    def evidence(self, sources: list[Source]) -> Evidence:
        for run in self._runs.values():
            _order_by_ordinal(run.spans)
        self._place_receipts()
        loose_logs = self._place_logs()
        return Evidence(sources, list(self._runs.values()), loose_logs)

    def _found_in(self, source: Source, run: Run) -> None:
        if run not in self._runs_of[source]:
            self._runs_of[source][run] = None
            run.sources.append(source)

    def _extend(self, source: Source, events: list[Event], names_runs: bool) -> None:
        if events and not names_runs:
            self.run(None, source).events += events
            return
        for (run_id, trace_id), stretch in groupby(events, attrgetter("run_id", "trace_id")):
            self.run(run_id or trace_id, source).events.extend(stretch)

    def _place_receipts(self) -> None:
        """Receipts add up, so one that was seen both as a span and as a line must count once."""
        seen: set[Hashable] = set()
        for run in self._runs.values():
            for span in run.spans:
                if span.receipt is not None:
                    run.receipts.append(span.receipt)
                    seen.add(_identity(span.receipt))
        for receipt, counted_in, arrival in self._receipt_lines:
            identity = _identity(receipt.fields)
            if identity is not None and identity in seen:
                continue
            seen.add(identity)
            run = self._run_of_receipt(receipt)
            if run.events and run in self._runs_of[receipt.source]:
                run.receipt_arrivals[len(run.receipts)] = arrival if run is counted_in else 0
            run.receipts.append(receipt.fields)
            run.receipt_lines.append(receipt.text)

    def _run_of_receipt(self, receipt: ReceiptLine) -> Run:
        run_id = _named_run(receipt.fields)
        if run_id in self._runs:
            return self._runs[run_id]
        # An event log often names no run, even where its receipts do.
        candidates = self._runs_of[receipt.source] or self._runs.values()
        if len(candidates) == 1:
            [run] = candidates
            if run.anonymous or run_id is None:
                return run
        return self.run(run_id, receipt.source)

    def _place_logs(self) -> list[LogRecord]:
        if not self._logs:
            return []
        holders: dict[tuple[str | None, str | None], Run] = {}
        for run in self._runs.values():
            for span in run.spans:
                holders[span.trace_id, span.span_id] = run
                holders.setdefault((span.trace_id, None), run)
        loose = []
        for record, source in self._logs:
            trace_id = record.trace_id
            if holder := holders.get((trace_id, record.span_id)) or holders.get((trace_id, None)):
                holder.logs.append(record)
                self._found_in(source, holder)
            else:
                loose.append(record)
        return loose


def _named_run(receipt: dict[str, Any]) -> str | None:
    ids = (receipt.get(key) for key in ("runId", "run_id", "trace_id"))
    return next((str(each) for each in ids if each not in (None, "")), None)


def _identity(receipt: dict[str, Any]) -> Hashable:
    """None for a receipt that cannot be told from another with the same counts."""
    if receipt.get("sequence") is None:
        return None
    # A run that gapline forgot and met again starts its sequence anew, so the rest counts too.
    keys = ("runId", "instance", "sequence", "receiptId", "reason", "trigger", "omittedEvents")
    return tuple(str(receipt.get(key)) for key in keys)


def _order_by_ordinal(spans: list[Span]) -> None:
    """Spans without an ordinal stay where they were."""
    places = [place for place, span in enumerate(spans) if span.ordinal is not None]
    numbered = sorted((spans[place] for place in places), key=lambda span: span.ordinal or 0)
    for place, span in zip(places, numbered, strict=True):
        spans[place] = span
