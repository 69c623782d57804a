"""Turning a run's tallies into receipts."""

from collections.abc import Callable, Iterable

from gapline import marks
from gapline.budget.ledger import Ledger
from gapline.budget.lineage import Lineage
from gapline.budget.receipt import Reason, Receipt, Trigger
from gapline.budget.span import RECEIPT, Made, Span
from gapline.budget.tally import Tally


class Reporter:
    def __init__(self, instance: str, random_bytes: Callable[[int], bytes]) -> None:
        self._instance = instance
        self._random_bytes = random_bytes

    def report(self, ledger: Ledger, trigger: Trigger, reasons: Iterable[Reason] = Reason) -> None:
        """Forward a receipt for each of these reasons that has anything to say."""
        run = ledger.run
        ledger.count_omitted()
        for reason in reasons:
            if reason not in run.tallies:
                continue
            if not run.anchor and run.held:
                return  # Nothing has left to hang a receipt on, but something will.
            lineage = _prepare_anchor(ledger)
            if trigger is not Trigger.INTERIM:
                traces = (run.key,) if ledger.name is None else run.traces
                run.unresolved += sum(ledger.lineages[t].take_unresolved() for t in traces)
                run.traces = ()
            tally = run.tallies.pop(reason)
            run.sequence += 1
            receipt = self._receipt(ledger, tally, reason, trigger)
            run.upstream_dropped = run.unresolved = 0
            span = Span(
                trace_id=lineage.key,
                id=bytes.fromhex(receipt.receipt_id),
                parent=run.anchor,
                name=marks.RECEIPT_NAME.encode(),
                start=tally.start,
                end=tally.end,
                payload=Made(receipt.attributes(), receipt),
                origin=ledger.medium.own_origin(tally.origin),
                kind=RECEIPT,
                run_id=ledger.name,
                slots=0,
            )
            ledger.forward(span, lineage)

    def _receipt(self, ledger: Ledger, tally: Tally, reason: Reason, trigger: Trigger) -> Receipt:
        run = ledger.run
        omitted, names = tally.fragments + tally.others, tally.listed_names()
        # With no model turn omitted no token was either; with one that gave no usage, unknown.
        no_usage = None if tally.model_turns else 0
        return Receipt(
            reason=reason,
            omitted_events=omitted,
            omitted_fragment_events=tally.fragments,
            omitted_other_events=tally.others,
            run_id=run.key.hex() if ledger.name is None else ledger.name,
            instance=self._instance,
            sequence=run.sequence,
            receipt_id=self._random_bytes(8).hex(),
            trigger=trigger,
            after_ordinal=tally.after_ordinal,
            omitted_errors=tally.errors,
            omitted_names=names,
            omitted_names_remainder=omitted - sum(names.values()),
            omitted_call_ids=tally.call_ids,
            omitted_call_ids_remainder=tally.more_call_ids,
            omitted_model_turns=tally.model_turns,
            omitted_input_tokens=no_usage if tally.input_tokens is None else tally.input_tokens,
            omitted_output_tokens=no_usage if tally.output_tokens is None else tally.output_tokens,
            cut_values=tally.cut_values,
            cut_bytes=tally.cut_bytes,
            upstream_dropped_events=run.upstream_dropped,
            ancestors_over_budget=tally.ancestors,
            reserve_renewals=tally.renewals,
            unresolved_parents=run.unresolved,
        )


def _prepare_anchor(ledger: Ledger) -> Lineage:
    """Make sure that `run.anchor` has left, through a stand-in if nothing else has."""
    run = ledger.run
    lineage = ledger.lineages[run.anchor_trace]
    if run.anchor and run.anchor not in lineage.omitted:
        lineage.sent.setdefault(run.anchor, False)  # it left, even if the lineage has forgotten
    if run.anchor not in lineage.sent or not run.anchor:
        sent = next(filter(None, lineage.sent), None)
        omitted = run.anchor or next(filter(None, reversed(lineage.omitted)), None)
        if sent and not run.anchor_is_top:
            run.anchor = sent
        elif omitted:
            ledger.send_stand_in(omitted, lineage)
    return lineage
