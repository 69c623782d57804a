"""Harmless requests, whose fate tells a broken back end from data that it will never take."""

import os
import time

from gapline.otlp.signals import Signal

PROBE_NAME = "gapline_probe"

EMPTY_PROBE = b"\x0a\x00"
"""One resource with nothing in it, in any signal. Some gateways refuse a body of no bytes."""


def item_probe(signal: Signal) -> bytes:
    """A request with one minimal item, which has to go all the way into the back end's store."""
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    now = time.time_ns()
    request: TracesData | MetricsData | LogsData
    if signal is Signal.TRACES:
        request = TracesData()
        resource = request.resource_spans.add().resource
        request.resource_spans[0].scope_spans.add().spans.add(
            trace_id=os.urandom(16),
            span_id=os.urandom(8),
            name=PROBE_NAME,
            start_time_unix_nano=now,
            end_time_unix_nano=now,
        )
    elif signal is Signal.METRICS:
        request = MetricsData()
        resource = request.resource_metrics.add().resource
        metric = request.resource_metrics[0].scope_metrics.add().metrics.add(name=PROBE_NAME)
        metric.gauge.data_points.add(time_unix_nano=now, as_int=1)
    else:
        request = LogsData()
        resource = request.resource_logs.add().resource
        record = request.resource_logs[0].scope_logs.add().log_records.add(time_unix_nano=now)
        record.body.string_value = PROBE_NAME
    resource.attributes.add(key="service.name").value.string_value = "gapline"
    return request.SerializeToString()
