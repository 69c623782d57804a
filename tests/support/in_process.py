"""An application with the budget processor, and an exporter whose behaviour a test scripts."""

import threading

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from gapline.sdk import BudgetSpanProcessor
from tests.support.traces import CHUNK, count_events, is_receipt, is_stand_in, receipts, spans_in


class Exporter(SpanExporter):
    """Encodes as the OTLP exporters do. `spans` is what a back end would have got, in its order."""

    def __init__(self):
        self.requests, self.attempts = [], []
        self.accepts = lambda spans: True
        self.entered, self.open = threading.Event(), threading.Event()
        self.open.set()
        self.shutdowns = 0

    @property
    def spans(self):
        return spans_in(*self.requests)

    def export(self, spans):
        self.entered.set()
        self.open.wait()
        self.attempts.append(spans)
        request = encode_spans(spans).SerializeToString()
        if not self.accepts(spans):
            return SpanExportResult.FAILURE
        self.requests.append(request)
        return SpanExportResult.SUCCESS

    def shutdown(self):
        self.shutdowns += 1
        self.open.set()


class App:
    def __init__(self, exporter=None, *, provider=None, **options):
        self.exporter = exporter or Exporter()
        self.processor = BudgetSpanProcessor(self.exporter, **options)
        resource = Resource({"service.name": "agent"})
        self.provider = TracerProvider(resource=resource, shutdown_on_exit=False, **provider or {})
        self.provider.add_span_processor(self.processor)
        self.tracer = self.provider.get_tracer("app")

    def steps(self, count, *, chunks=0, name="step", **options):
        for _ in range(count):
            with self.tracer.start_as_current_span(name, **options) as span:
                for _ in range(chunks):
                    span.add_event(CHUNK)

    def run(self, count, **options):
        with self.tracer.start_as_current_span("agent"):
            self.steps(count, **options)

    def flushed(self):
        assert self.processor.force_flush(60_000)
        return self.exporter.spans


def own(spans):
    """The application's spans, without those that gapline made."""
    return [each for each in spans if not is_receipt(each) and not is_stand_in(each)]


def omitted(spans, reason=None, field="omittedEvents"):
    return sum(note[field] for note in receipts(spans) if reason in (None, note["reason"]))


def accounted(spans):
    return count_events(own(spans)) + omitted(spans)


def orphans(spans):
    ids = {each.span_id for each in spans}
    return [each for each in spans if each.parent_span_id and each.parent_span_id not in ids]
