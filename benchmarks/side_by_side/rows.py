"""The table: each kind of traffic, how it travels, and what the Collector does with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.side_by_side.log_traffic import DELTA
from benchmarks.side_by_side.traffic import CHUNK_EVENT, large_spans, mixed_sizes, runs
from gapline.otlp.signals import Signal


@dataclass(frozen=True)
class Row:
    name: str
    spans_per_round: int
    target: float | None  # the Collector's CPU over gapline's
    script: Callable[[], list] | None = None
    capture: str | None = None
    protocol: str = "grpc"
    gzip_in: bool = False
    gzip_out: bool = False
    # The Collector runs from receiver to exporter, with a filter where that does gapline's job.
    filtered_event: str | None = None
    batched: bool = False
    stored: bool = False
    history_once: bool = False

    @property
    def signal(self):
        return Signal.LOGS if (self.capture or "").endswith(".logs") else Signal.TRACES


HTTP = "http/protobuf"
within_budget = partial(runs, 8, 256)
one_span = partial(runs, 1, 32, per_request=1)
chunks = partial(runs, 4, 32, per_request=64, chunks=128)


def on_both(name, spans_per_round, target, script, **more):
    return [
        Row(f"{name}-{suffix}", spans_per_round, target, script, protocol=protocol, **more)
        for suffix, protocol in (("grpc", "grpc"), ("http", HTTP))
    ]


LARGE = [
    Row("large", 2_500, 1.1, large_spans),
    Row("pydantic-ai", 6_000, 1.1, capture="pydantic_ai-long", protocol=HTTP),
    Row("langgraph", 2_600, 1.1, capture="openinference_langgraph-long", protocol=HTTP),
]
ROWS = [
    *on_both("plain", 100_000, 2, within_budget),
    *on_both("interleaved", 65_000, 2, partial(runs, 64, 128, interleaved=True)),
    *on_both("small-runs", 50_000, 2, partial(runs, 512, 4)),
    *on_both("many-scopes", 50_000, 2, partial(within_budget, resources=16, scopes=8)),
    *on_both("mixed", 36_000, 2, mixed_sizes),
    Row("runaway", 80_000, 2.5, partial(runs, 1, 20_000)),
    Row("runaway-http", 80_000, None, partial(runs, 1, 20_000), protocol=HTTP),
    Row("codex", 63_000, 2.5, capture="codex_cli-long", protocol=HTTP),
    Row(
        "codex-logs", 90_000, 2, capture="codex_cli-long.logs", protocol=HTTP, filtered_event=DELTA
    ),
    Row("chunks", 8_000, 3, chunks, filtered_event=CHUNK_EVENT),
    *LARGE,
    *(replace(row, name=f"{row.name}-once", history_once=True) for row in LARGE),
    Row("json", 16_000, 1, within_budget, protocol="http/json"),
    Row("gzip-grpc", 40_000, 1, within_budget, gzip_out=True),
    Row("gzip-http", 60_000, None, within_budget, protocol=HTTP, gzip_out=True),
    Row("gzip-in", 50_000, None, within_budget, protocol=HTTP, gzip_in=True),
    Row("single-http", 2_000, 1.3, one_span, protocol=HTTP),
    Row("single-grpc", 1_500, 0.6, one_span),
    # The Collector with its queue on the disk.
    *on_both("stored-plain", 100_000, 4, within_budget, stored=True),
    Row("stored-large", 2_500, 4, large_spans, stored=True),
    *on_both("stored-single", 1_500, 1, one_span, stored=True),
    # The Collector with its batch processor too, which makes small requests much cheaper for it.
    Row("batched-plain", 100_000, None, within_budget, batched=True),
    Row("batched-single", 2_000, None, one_span, protocol=HTTP, batched=True),
]
