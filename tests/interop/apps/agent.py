"""An agent on the stock Python SDK that knows nothing of gapline. It prints what it did."""

import json

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

TURNS = 200
CHUNKS = 10

provider = TracerProvider(resource=Resource.create({"service.name": "python-agent"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("agent")

with tracer.start_as_current_span("invoke_agent") as root:
    for _ in range(TURNS):
        with tracer.start_as_current_span("turn"):
            with tracer.start_as_current_span("chat") as chat:
                for index in range(CHUNKS):
                    chat.add_event("gen_ai.content.completion.chunk", {"index": index})
            tracer.start_span("execute_tool search").end()
    tracer.start_span("final answer").end()

provider.shutdown()
summary = {
    "traceId": f"{root.context.trace_id:032x}",
    "microseconds": (root.end_time - root.start_time) / 1000,
    "events": 2 + TURNS * (3 + CHUNKS),
}
print(json.dumps(summary))
