"""A tenant's metrics, named in the Collector's manner and read from plain counters on a scrape."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from prometheus_client.core import Metric

from gapline.budget.core import LIVE
from gapline.budget.omissions import OTHER_SERVICES, Omissions
from gapline.budget.receipt import Reason
from gapline.otlp.signals import Signal
from gapline.receivers.intake import Intake
from gapline.service.archive_metrics import archive_metrics
from gapline.service.export_metrics import export_metrics
from gapline.service.live_runs import Ranked
from gapline.service.metric_families import ITEMS, counter, gauge
from gapline.service.stage import Stage
from gapline.service.tenant import Tenant


class Metrics:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._pipeline, self._settings = tenant.pipeline, tenant.setup.settings

    def collect(self) -> list[Metric]:
        tenant, busiest = self._tenant, self._tenant.live_runs.busiest()
        with self._pipeline.inspect() as stage:
            parts = (self._receiver, self._processor, self._spool)
            own = [metric for part in parts for metric in part(stage)]
            own.append(_busiest_runs(busiest, stage.budget.outlet.omissions))
        own.append(gauge("ready", "1 if it takes and delivers traces.", tenant.problem() is None))
        own += archive_metrics(tenant.archiver) if tenant.archiver else ()
        return [*own, *export_metrics(tenant.delivery)]

    def _receiver(self, stage: Stage) -> Iterator[Metric]:
        pipeline = self._pipeline
        yield requests_metric(self._tenant.intake)
        for signal, items in ITEMS.items():
            accepted = stage.totals.accepted[signal]
            yield counter(f"receiver_accepted_{items}", "Written to the spool.", accepted)
        for signal in _BUDGETED:
            name, refused = f"receiver_refused_{ITEMS[signal]}", pipeline.refused[signal]
            yield counter(name, "Refused for want of spool or disk.", refused)
        sizes = {signal: stage.totals.accepted_bytes[signal] for signal in Signal}
        yield counter("receiver_accepted_bytes", "As uncompressed protobuf.", sizes, "signal")
        resent = {signal: pipeline.resent[signal] for signal in Signal}
        yield counter("receiver_resent_requests", "Known as repeats.", resent, "signal")

    def _processor(self, stage: Stage) -> Iterator[Metric]:
        totals, budget = stage.totals, stage.budget
        for signal in _BUDGETED:
            forwarded = totals.forwarded[signal]
            yield counter(f"processor_forwarded_{ITEMS[signal]}", "Queued for export.", forwarded)
        omitted = _omitted_events(budget.outlet.omissions)
        yield counter(
            "processor_omitted_events",
            "Left out by the budget.",
            omitted,
            "category reason service signal",
        )
        keys = list(product(_SERVED_REASONS, _BUDGETED))
        failures = [(reason, signal) for reason, signal in keys if reason.is_failure]
        failed = {("fragment", *key): totals.fragments[key] for key in failures}
        failed |= {("other", *key): totals.others[key] for key in failures}
        yield counter(
            "processor_failed_events", "Lost, as receipts report.", failed, "category reason signal"
        )
        receipts = {key: totals.receipts[key] for key in keys}
        yield counter("processor_receipts", "Receipts written.", receipts, "reason signal")
        yield counter("processor_cut_bytes", "Cut from long values.", totals.cut_bytes)
        yield counter(
            "processor_resent_spans", "Known as repeats.", int(budget.outlet.resent_spans)
        )
        yield counter("processor_evicted_runs", "Settled for want of memory.", budget.evictions)
        live = int(budget.runs.count(LIVE))
        yield gauge("processor_live_runs", "Runs not yet settled.", live)
        yield gauge("processor_settled_runs", "Settled runs kept.", len(budget.runs) - live)
        yield gauge("processor_held_bytes", "In memory or on disk.", int(budget.outlet.held_bytes))
        yield gauge(
            "processor_held_spans", "Waiting in runs' windows.", int(budget.outlet.held_spans)
        )
        yield gauge("processor_link_bytes", "Memory of parent links.", int(budget.lineages.memory))
        histories = int(budget.histories.memory)
        yield gauge("processor_history_bytes", "Memory of digests, for references.", histories)
        yield gauge("processor_dry_run", "1 if nothing is really omitted.", self._settings.dry_run)

    def _spool(self, stage: Stage) -> Iterator[Metric]:
        for name, attribute, meaning in (
            ("size_bytes", "waiting_bytes", "Waiting for delivery."),
            ("size_items", "waiting_items", "Waiting for delivery."),
            ("oldest_age_seconds", "oldest_age", "How long the next batch has waited."),
        ):
            values = {lane: getattr(state, attribute) for lane, state in stage.lanes.items()}
            yield gauge(f"spool_{name}", meaning, values, "lane")
        yield gauge("spool_capacity_bytes", "spool.max_bytes.", self._settings.spool.max_bytes)
        yield gauge("spool_journal_bytes", "Since the checkpoint.", self._pipeline.journal_bytes)
        yield counter("spool_damage", "Damaged or missing state.", self._pipeline.damage_found)
        lost = {lane: self._pipeline.lost[lane] for lane in stage.lanes}
        yield counter("spool_lost_items", "In damaged or missing outbox files.", lost, "lane")


def requests_metric(intake: Intake) -> Metric:
    requests = dict(intake.requests)
    return counter("receiver_requests", "Requests by answer.", requests, "transport signal outcome")


def _omitted_events(omissions: Omissions) -> Counter[tuple[str, Reason, str, str]]:
    """With series from the start, so that a sum over them is 0 and not absent."""
    reasons = [reason for reason in Reason if not reason.is_failure]
    series = product(("fragment", "other"), reasons, [OTHER_SERVICES], map(str, _BUDGETED))
    events = Counter(dict.fromkeys(series, 0))
    for counts in omissions.counts.values():
        events["fragment", counts.reason, counts.service, counts.signal] += counts.fragments
        events["other", counts.reason, counts.service, counts.signal] += counts.others
    return events


def _busiest_runs(busiest: list[Ranked], omissions: Omissions) -> Metric:
    """Under the same bounded labels as the omissions, so that a rule can join the two."""
    labels = {(counts.service, counts.signal) for counts in omissions.counts.values()}
    events: dict[tuple[str, str], int] = {}
    for run in busiest:
        service = run.service if (run.service, run.signal) in labels else OTHER_SERVICES
        events.setdefault((service, run.signal), run.events)
    meaning = "Arrived in one live run."
    return gauge("processor_busiest_run_events", meaning, events, "service signal")


_BUDGETED = (Signal.TRACES, Signal.LOGS)
_SERVED_REASONS = [reason for reason in Reason if reason is not Reason.QUEUE_FULL]
