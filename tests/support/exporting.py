"""Requests with numbered spans, and a courier that does not dawdle."""

from contextlib import contextmanager

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from gapline.exporters.courier import Courier
from gapline.exporters.opening import open_exporter
from gapline.exporters.resolve import resolve_destination
from gapline.otlp.signals import Signal
from gapline.settings.export import ExportSettings
from tests.support.traces import spans_in

QUICK_RETRY = {"initial_interval": "2ms", "max_interval": "10ms"}


def traces(numbers, *, sizes=None, service="agent"):
    """Span n has the id n, and `sizes[n]` bytes of text if that is given."""
    request = TracesData()
    group = request.resource_spans.add(schema_url="resource-schema")
    group.resource.attributes.add(key="service.name").value.string_value = service
    scope = group.scope_spans.add(schema_url="scope-schema")
    scope.scope.name = "tests"
    for number in numbers:
        span = scope.spans.add(trace_id=b"t" * 16, span_id=number.to_bytes(8), name="step")
        if size := (sizes or {}).get(number):
            span.attributes.add(key="text").value.string_value = "x" * size
    return request.SerializeToString()


def three_items(signal):
    if signal is Signal.TRACES:
        return traces([1, 2, 3])
    if signal is Signal.METRICS:
        scope = {"metrics": [{"name": name} for name in "abc"]}
        return MetricsData(resource_metrics=[{"scope_metrics": [scope]}]).SerializeToString()
    scope = {"log_records": [{"body": {"string_value": text}} for text in "abc"]}
    return LogsData(resource_logs=[{"scope_logs": [scope]}]).SerializeToString()


def number_of(span):
    return int.from_bytes(span.span_id)


def numbers_in(*requests):
    return [number_of(span) for span in spans_in(*requests)]


@contextmanager
def courier_to(to, signal=Signal.TRACES, **settings):
    export = ExportSettings(to=str(to), **{"retry": QUICK_RETRY, **settings})
    exporter = open_exporter(resolve_destination(export, signal, {}))
    courier = Courier(exporter, signal, export)
    try:
        yield courier
    finally:
        courier.stop()
        exporter.close()
