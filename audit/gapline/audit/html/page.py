"""Rendering the page. Everything that came from a trace goes through the template's escaping."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gapline.audit.coverage.answers import counted
from gapline.audit.coverage.assess import QUESTIONS, Coverage, RunCoverage
from gapline.audit.coverage.content import CONTENT_WORDS
from gapline.audit.coverage.delivery import OUTCOME_WORDS, Outcome
from gapline.audit.coverage.protocol import Cell
from gapline.audit.html import lanes
from gapline.audit.html.gaps import Gap, drawn_spans, find_gaps
from gapline.audit.html.missing import Missing, tone_of, what_is_missing
from gapline.audit.html.tree import lay_out, nodes_of

# A browser stays quick below these. What is past them is counted on the page, and is in the JSON.
_MOST_LISTED_RUNS = 2000
_MOST_DRAWN_RUNS = 200
_MOST_TREE_ROWS = 40_000
_MOST_TABLE_ROWS = 2000
_LONGEST_TEXT = 200


@dataclass(frozen=True, slots=True)
class RunSummary:
    coverage: RunCoverage
    row: Mapping[str, Any]  # the run's part of the JSON report
    name: str
    size: int
    gaps: list[Gap]
    missing: list[Missing]


def render_page(report: Mapping[str, Any], coverage: Coverage) -> Iterator[bytes]:
    runs = sorted(
        map(_summarise, coverage.runs, report["runs"]),
        key=lambda run: (not run.missing, not run.coverage.totals, -run.size),
    )
    style = (files(__package__) / "templates" / "report.css").read_text(encoding="utf-8")
    template = _environment().get_template("report.html")
    chunks = template.generate(
        report=report,
        sources=list(dict.fromkeys(s.name for each in coverage.runs for s in each.run.sources)),
        strays=coverage.records_without_run,
        run_count=len(runs),
        lacking=sum(bool(run.missing) for run in runs),
        runs=runs[:_MOST_LISTED_RUNS],
        drawn_count=min(len(runs), _MOST_DRAWN_RUNS),
        drawings=_drawings(runs[:_MOST_DRAWN_RUNS]),
        with_content=coverage.with_content,
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
    return (chunk.encode(errors="replace") for chunk in chunks)


def _summarise(coverage: RunCoverage, row: Mapping[str, Any]) -> RunSummary:
    spans = drawn_spans(coverage.run)
    tops = [span for span in spans if span.parent_id is None or span.parent_is_remote]
    name = min(tops, key=lambda span: span.parent_is_remote).name if tops else coverage.run.id
    gaps = find_gaps(coverage.run, coverage.losses.holes)
    size = len(spans) or len(coverage.run.events)
    missing = what_is_missing(coverage, row)
    return RunSummary(coverage, row, name, size, gaps, missing)


def _drawings(runs: list[RunSummary]) -> Iterator[dict[str, Any]]:
    rows_left = _MOST_TREE_ROWS
    for run in runs:
        coverage = run.coverage
        nodes = nodes_of(coverage, order_is_known=run.row["inversions"] is not None)
        calls = [(call, coverage.grid.cells(call)) for call in lanes.calls_in_order(coverage)]
        start = min((node.start for node in nodes if node.start), default=0)
        end = max((node.end for node in nodes if node.end), default=0)
        yield {
            "run": run,
            "strip": lanes.event_strip(coverage, run.gaps),
            "turn_lanes": lanes.turn_lanes(coverage),
            "calls": calls,
            "listed_calls": _most_telling(calls),
            "call_lanes": list(lanes.call_lanes(calls, coverage.grid.recorded)),
            "findings": sorted(coverage.findings, key=lambda f: list(Outcome).index(f.outcome)),
            "stretches": lay_out(nodes, run.gaps),
            "rows_left": rows_left,
            "start": start,
            "percent_per_nano": 100 / max(end - start, 1),
        }
        rows_left -= len(nodes)


def _most_telling(calls: list[lanes.CallRow]) -> list[lanes.CallRow]:
    if len(calls) > _MOST_TABLE_ROWS:
        calls = sorted(
            calls, key=lambda row: (Cell.MISSING not in row[1].values(), not row[0].failed)
        )
    return calls[:_MOST_TABLE_ROWS]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted, tone=tone_of, short=_short, duration=_duration, number="{:,}".format
    )
    environment.filters["sentences"] = re.compile(r"(?<=\.) (?=[A-Z\d])").split
    environment.tests["gap"] = lambda row: isinstance(row, Gap)
    environment.globals.update(
        QUESTIONS=QUESTIONS,
        CELL_WORDS=lanes.CELL_WORDS,
        CONTENT_WORDS=CONTENT_WORDS,
        OUTCOME_WORDS=OUTCOME_WORDS,
        MOST_TABLE_ROWS=_MOST_TABLE_ROWS,
    )
    return environment


def _short(text: str | None, longest: int = _LONGEST_TEXT) -> str:
    return text[:longest] + "…" if text and len(text) > longest else text or ""


def _duration(nanos: int) -> str:
    for unit, size in (("min", 60 * 10**9), ("s", 10**9), ("ms", 10**6)):
        if abs(nanos) >= size:
            return f"{nanos / size:,.1f} {unit}"
    return f"{nanos / 1000:.0f} µs"
