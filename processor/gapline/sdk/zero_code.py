"""`OTEL_TRACES_EXPORTER=gapline`: the budget in front of the standard OTLP exporter.

The SDK has an entry point for exporters and none for processors, and it puts an exporter behind
its own batch processor: past the event limit, past a queue that drops silently, and out of reach
of `force_flush`. But it has already installed the provider when it builds the exporter. So this
one adds a real processor to that provider, and ignores the same spans when they come again.
"""

import os
import weakref
from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from gapline.errors import SettingsError
from gapline.sdk.processor import BudgetSpanProcessor

_PATIENCE = 1.0
_joined: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


class _Processor(BudgetSpanProcessor):
    def __init__(self, **options: Any) -> None:
        self._taken: weakref.WeakSet[ReadableSpan] = weakref.WeakSet()
        self._keeps_up = True
        super().__init__(_otlp_exporter(), **options)

    def on_end(self, span: ReadableSpan) -> None:
        self._taken.add(span)
        super().on_end(span)

    def take_missed(self, spans: Sequence[ReadableSpan]) -> None:
        """Take the spans that came only by way of the stock processor."""
        missed = [span for span in spans if span not in self._taken]
        for span in missed:
            super().on_end(span)
        # A short batch may be the last of a flush, whose caller expects it to have been sent.
        # Waiting for an exporter in trouble would only make the stock queue overflow.
        if 0 < len(missed) < self._batching.batch_size:
            self._keeps_up = self._flush(_PATIENCE / (1 if self._keeps_up else 20), settle=False)


class BudgetSpanExporter(SpanExporter):
    """Takes the keyword arguments of `BudgetSpanProcessor`."""

    def __init__(self, **options: Any) -> None:
        self._processor = _Processor(**options)
        provider = trace.get_tracer_provider()
        if isinstance(provider, TracerProvider) and provider not in _joined and _was_chosen():
            _joined.add(provider)
            provider.add_span_processor(self._processor)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._processor.take_missed(spans)
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._processor.shutdown()


def _was_chosen() -> bool:
    """Whether the environment, and not a file or code, is setting up the global provider."""
    names = [name.strip() for name in os.environ.get("OTEL_TRACES_EXPORTER", "").split(",")]
    return "gapline" in names and not os.environ.get("OTEL_CONFIG_FILE")


def _otlp_exporter() -> SpanExporter:
    """The one that `OTEL_TRACES_EXPORTER=otlp` would give."""
    variable = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
    if not os.environ.get(variable):
        variable = "OTEL_EXPORTER_OTLP_PROTOCOL"
    protocol = os.environ.get(variable, "").strip().lower() or "grpc"
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    raise SettingsError(
        f"{variable} is {protocol!r}, which Python's OTLP exporter does not speak. "
        "Set it to grpc or http/protobuf."
    )
