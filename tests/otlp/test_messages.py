import pytest
from opentelemetry.proto.trace.v1 import trace_pb2

from gapline.errors import BadInputError
from gapline.otlp.messages import FULL, SHALLOW, Span, TracesRequest
from gapline.otlp.signals import Signal


@pytest.mark.parametrize("messages", [FULL, SHALLOW])
def test_invalid_utf8_and_unknown_fields_survive_parsing(messages):
    span = Span(name=b"cut \xe2\x82", attributes=[{"key": b"\xff"}])
    span.MergeFromString(b"\xf8\x07\x2a")
    wire = TracesRequest(resource_spans=[{"scope_spans": [{"spans": [span]}]}]).SerializeToString()

    assert messages.parse(Signal.TRACES, wire).SerializeToString() == wire


def test_the_stock_classes_are_unaffected():
    assert trace_pb2.Span.FromString(Span(name=b"chat").SerializeToString()).name == "chat"


@pytest.mark.parametrize("signal", Signal)
def test_what_is_not_protobuf_is_bad_input(signal):
    with pytest.raises(BadInputError, match=f"not an OTLP {signal} request"):
        FULL.parse(signal, b"\x0a\x05ab")
