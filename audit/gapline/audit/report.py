"""The findings about each run, and their sum, as JSON values."""

import statistics
from collections.abc import Sequence
from typing import Any

from gapline.audit import gaps
from gapline.audit.calls import Calls
from gapline.audit.coverage.assess import Coverage
from gapline.audit.model import Evidence, Run, Source
from gapline.audit.order import Order, check_order, combine
from gapline.audit.tree import Structure, check_structure

Report = dict[str, Any]

_FAULTS = (
    "orphan_spans",
    "unclosed_spans",
    "dangling_tool_calls",
    "parent_cycles",
    "ordinal_holes",
)
_NOTES = ("results_before_calls", "unknown_tool_results", "remote_parents", "ordinals_not_queried")
_GAP_COUNTS = ("dropped_events", "sdk_dropped_events", "sdk_dropped_attributes", "resent_spans")


def build_report(
    evidence: Evidence, calls: Sequence[Calls], coverage: Coverage, threshold: float, strict: bool
) -> Report:
    """`calls` and the report's `runs` both follow the order of `evidence.runs`."""
    runs, sources = evidence.runs, evidence.sources
    doubted = gaps.sources_in_doubt(runs)
    checked = [
        _check_run(run, structure, its_calls, doubted, threshold, strict)
        for run, structure, its_calls in zip(runs, check_structure(runs), calls, strict=True)
    ]
    rows = [row for row, _ in checked]
    for row, covered in zip(rows, coverage.runs, strict=True):
        row["coverage"] = covered.as_json()
    report: Report = {
        "verdict": None,
        "failed": [],
        "events": sum(row["events"] for row in rows),
        "bad_lines": [
            bad_line | {"source": source.name} if len(sources) > 1 else bad_line
            for source in sources
            if source.format is not None
            for bad_line in source.bad_lines
        ],
        **_order_fields(combine([order for _, order in checked]), threshold),
        "inversion_threshold": threshold,
        "inversion_ratio_distribution": _distribution(rows),
        **{key: _gather(rows, key) for key in (*_FAULTS, *_NOTES)},
        "gaps": {
            "receipts": gaps.sum_receipts(receipt for run in runs for receipt in run.receipts),
            **{key: gaps.total(row["gaps"][key] for row in rows) for key in _GAP_COUNTS},
            "runs_with_several_budgets": sum(row["gaps"]["budgets"] > 1 for row in rows),
        },
        "coverage": coverage.as_json(),
        "sources": [_source_row(source) for source in sources],
        "unusable_sources": [source.name for source in sources if _is_wrong_file(source)],
        "runs": rows,
    }
    if len(rows) > 1:
        # One run's skew must not vanish in the sum, nor behind another run's missing timestamp.
        worst = max(
            rows, key=lambda row: (row["time_is_sort_key"] is False, row["inversions"] or 0)
        )
        if worst["time_is_sort_key"] is False:
            report["time_is_sort_key"] = False
        report["inversion_shape"] = _in_run(worst["inversion_shape"], worst)
    failed = [key for key in (*_FAULTS, "gaps") if any(key in row["failed"] for row in rows)]
    if strict and report["bad_lines"]:
        failed.append("bad_lines")
    if strict and not all(source.read_to_end and source.format for source in sources):
        failed.append("sources")
    report["failed"] = failed
    report["verdict"] = "unusable" if report["unusable_sources"] else _verdict(failed)
    return report


def _is_wrong_file(source: Source) -> bool:
    """An empty file is not: `--receipts` leaves one when nothing was omitted."""
    has_content = bool(source.bad_lines) or not source.read_to_end
    return source.named and source.format is None and has_content


def why_unusable(source: Source) -> str:
    if not source.bad_lines:
        return source.shortfall_detail or "it holds no records"
    first = source.bad_lines[0]
    cause = first.get("error") or f"has no {' and no '.join(first['missing'])}"
    return f"line {first['line']}: {cause}"


def _check_run(
    run: Run,
    structure: Structure,
    calls: Calls,
    doubted: set[Source],
    threshold: float,
    strict: bool,
) -> tuple[Report, Order]:
    def listed(arrivals: Sequence[int]) -> list[Report]:
        return [{"span_id": run.events[each].span_id, "arrival": each} for each in arrivals]

    ordinals = gaps.check_ordinals(run)
    order = check_order(run, ordinals.budgets)
    covered = any(map(gaps.may_cover_a_result, run.receipts)) or not doubted.isdisjoint(run.sources)
    spans = [span for span in run.spans if span.receipt is None]
    # An event log has no place for dropped counts, so there they are unknown.
    unknown = [None] if run.events or not run.spans else []
    row: Report = {
        "run": run.id,
        "sources": [source.name for source in run.sources],
        "verdict": None,
        "failed": [],
        "events": len(run.events) + sum(1 + span.event_count for span in spans),
        **_order_fields(order, threshold),
        "orphan_spans": structure.orphans,
        "unclosed_spans": structure.unclosed,
        "dangling_tool_calls": [] if covered else listed(calls.unanswered),
        "parent_cycles": structure.cycles,
        "ordinal_holes": ordinals.holes,
        "results_before_calls": listed(calls.answered_early),
        "unknown_tool_results": listed(calls.unanswered) if covered else [],
        "remote_parents": structure.remote_parents,
        "ordinals_not_queried": ordinals.not_queried,
        "gaps": {
            "receipts": gaps.sum_receipts(run.receipts),
            "dropped_events": gaps.total([*unknown, *(span.dropped_events for span in spans)]),
            "sdk_dropped_events": gaps.sdk_dropped_events(run, ordinals),
            "sdk_dropped_attributes": gaps.total(
                [*unknown, *(s.dropped_attributes for s in spans)]
            ),
            "resent_spans": len(run.resent),
            "budgets": ordinals.budgets,
        },
    }
    row["failed"] = [key for key in _FAULTS if row[key]]
    dropped = any(span.dropped_events or span.dropped_attributes for span in spans)
    if strict and (run.receipts or dropped or ordinals.not_queried):
        row["failed"].append("gaps")
    row["verdict"] = _verdict(row["failed"])
    return row, order


def _verdict(failed: Sequence[str]) -> str:
    return "unsound" if failed else "sound"


def _order_fields(order: Order, threshold: float) -> Report:
    ratio = order.ratio
    return {
        "inversions": order.inversions,
        "inversion_ratio": None if ratio is None else round(ratio, 4),
        "inversions_unknown_because": order.unknown_because,
        "inversion_shape": order.shape,
        "time_is_sort_key": None if ratio is None else ratio <= threshold,
    }


def _gather(rows: Sequence[Report], key: str) -> list[Any]:
    if len(rows) == 1:
        return list(rows[0][key])
    found = [_in_run(finding, row) for row in rows for finding in row[key]]
    return sorted(found) if key in ("orphan_spans", "unclosed_spans") else found


def _in_run(finding: Any, row: Report) -> Any:
    return finding | {"run": row["run"]} if isinstance(finding, dict) else finding


def _distribution(rows: Sequence[Report]) -> Report | None:
    measured = [row for row in rows if row["events"] and row["inversion_ratio"] is not None]
    ratios = sorted(row["inversion_ratio"] for row in measured)
    if not ratios:
        return None
    return {
        "runs": len(ratios),
        "runs_unknown": sum(row["inversion_ratio"] is None for row in rows),
        "runs_above_threshold": sum(not row["time_is_sort_key"] for row in measured),
        "min": ratios[0],
        "median": round(statistics.median(ratios), 4),
        "p90": ratios[len(ratios) * 90 // 100],
        "p99": ratios[len(ratios) * 99 // 100],
        "max": ratios[-1],
    }


def _source_row(source: Source) -> Report:
    return {
        "name": source.name,
        "format": source.format and source.format.value,
        "unusable_because": None if source.format else why_unusable(source),
        "read_to_end": source.read_to_end,
        "shortfall": source.shortfall and source.shortfall.value,
        "shortfall_detail": source.shortfall_detail,
    }
