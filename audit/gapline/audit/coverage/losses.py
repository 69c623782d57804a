"""What a run is known to have lost, so that an absence is not read as "did not happen"."""

from dataclasses import dataclass
from typing import Any

from gapline.audit.coverage.answers import counted
from gapline.audit.gaps import Receipt, check_ordinals, may_cover_a_result, total
from gapline.audit.model import Run

BUDGET_REASONS = ("event_limit", "byte_limit")


@dataclass(frozen=True, slots=True)
class Losses:
    # Each is a clause that names one loss.
    receipted: list[str]
    unreceipted: list[str]
    # Spans up to this ordinal left before anything was lost. None if nothing is known to be.
    whole_until: int | None
    by_budget: bool
    top_span_absent: bool
    holes: list[dict[str, Any]]
    omitted_call_ids: list[str]
    omitted_model_turns: int | None

    @property
    def causes(self) -> list[str]:
        return [*self.receipted, *self.unreceipted]


def receipted_sum(receipts: list[Receipt], field: str) -> int | None:
    """The sum of one count, which is unknown if a receipt that omitted something lacks it."""
    return total(receipt.get(field) for receipt in receipts if receipt.get("omittedEvents") != 0)


def named_calls(receipts: list[Receipt]) -> list[str]:
    lists = (receipt.get("omittedCallIds") for receipt in receipts)
    return list(dict.fromkeys(str(each) for ids in lists if isinstance(ids, list) for each in ids))


def find_losses(run: Run, near_a_stray_receipt: bool) -> Losses:
    ordinals = check_ordinals(run)
    # Lost fragments hide no turn and no call.
    receipts = list(filter(may_cover_a_result, run.receipts))
    receipted = []
    if by_budget := [r for r in receipts if r.get("reason") in BUDGET_REASONS]:
        receipted.append(f"the budget omitted {_events(by_budget)}")
    if others := [r for r in receipts if r.get("reason") not in BUDGET_REASONS]:
        receipted.append(f"receipts report {_events(others)} lost")

    unreceipted = []
    if near_a_stray_receipt and not run.anonymous:
        unreceipted.append("a receipt in the same source names no run")
    if lost := sum(hole["spans"] for hole in ordinals.holes):
        unreceipted.append(f"holes in the ordinals show {counted(lost, 'lost span')}")
    if ordinals.not_queried:
        unreceipted.append("part of the run may be in traces that were not queried")
    if top_span_absent := _lacks_top_span(run):
        unreceipted.append("the run's top span never arrived")
    if any(source.shortfall or source.bad_lines for source in run.sources):
        unreceipted.append("part of the source could not be read")

    boundaries = [total([receipt.get("afterOrdinal")]) or 0 for receipt in receipts]
    boundaries += (hole["first"] - 1 for hole in (*ordinals.holes, *ordinals.not_queried))
    return Losses(
        receipted=receipted,
        unreceipted=unreceipted,
        whole_until=min(boundaries, default=None),
        by_budget=bool(by_budget),
        top_span_absent=top_span_absent,
        holes=ordinals.holes,
        omitted_call_ids=named_calls(
            [receipt for receipt in run.receipts if receipt.get("reason") in BUDGET_REASONS]
        ),
        omitted_model_turns=receipted_sum(receipts, "omittedModelTurns"),
    )


def _lacks_top_span(run: Run) -> bool:
    spans = [span for span in run.spans if span.receipt is None]
    # A run that an attribute names may be any part of a trace.
    is_a_trace = bool(spans) and spans[0].trace_id == run.id
    return is_a_trace and not any(s.parent_id is None or s.parent_is_remote for s in spans)


def _events(receipts: list[Receipt]) -> str:
    count = receipted_sum(receipts, "omittedEvents")
    return "an unknown number of events" if count is None else counted(count, "event")
