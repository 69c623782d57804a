"""A Pydantic AI agent whose OpenAI client OpenLLMetry traces: MODEL_URL ORIGINALS [processor].

Without `processor` it expects `opentelemetry-instrument`. Either way it also writes every span as
it ended to ORIGINALS, for the test to compare with what arrived.
"""

import asyncio
import logging
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ModelRetry, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

# OpenLLMetry records the OpenAI client's placeholders, and the SDK warns of each.
logging.getLogger("opentelemetry.attributes").setLevel(logging.ERROR)

model_url, originals, *route = sys.argv[1:]

if route == ["processor"]:
    from gapline.sdk import BudgetSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BudgetSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    OpenAIInstrumentor().instrument()

memory = InMemorySpanExporter()
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(memory))

Agent.instrument_all()
agent = Agent(OpenAIChatModel("scripted", provider=OpenAIProvider(model_url, api_key="unused")))


@agent.tool_plain
async def look_up(page: int) -> str:
    if page == 300:
        raise ModelRetry("no such page")
    return f"page {page}"


async def ignore_stream(_, events):
    async for _ in events:
        pass


limits = UsageLimits(request_limit=None)
answer = asyncio.run(agent.run("Read.", usage_limits=limits, event_stream_handler=ignore_stream))
print(answer.output)
# One request each, since the encoder would otherwise regroup them.
requests = [encode_spans([span]).SerializeToString() for span in memory.get_finished_spans()]
Path(originals).write_bytes(b"".join(requests))
