import base64
import gzip
import json
import math
import random
import re

import pytest
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

from gapline.errors import BadInputError
from gapline.otlp.framing import framed
from gapline.otlp.json import MAX_NESTING, from_json, parse_json, to_json
from gapline.otlp.json.fields import is_repeated
from gapline.otlp.messages import (
    FULL,
    SHALLOW,
    STOCK_REQUESTS,
    AnyValue,
    KeyValue,
    Span,
    TracesRequest,
)
from gapline.otlp.signals import Signal
from tests.support.shared import CAPTURES, SHARED

TRACE_ID = bytes.fromhex("5b8efff798038103d269b633813fc60c")
SPAN_ID = bytes.fromhex("eee19b7ec3c1b1fb")
ID_SIZES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}


def document(*spans):
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[%s]}]}]}' % b",".join(spans)


def spans_of(wire, messages=FULL):
    return messages.parse(Signal.TRACES, wire).resource_spans[0].scope_spans[0].spans


def attribute(value):
    return b'{"attributes":[{"key":"k","value":%s}]}' % value


def request_of(*spans):
    return TracesRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


def written_spans(wire):
    return json.loads(to_json(Signal.TRACES, wire))["resourceSpans"][0]["scopeSpans"][0]["spans"]


@pytest.fixture(params=[b"{}", b'{"unknown":NaN}'], ids=["strict JSON", "beside a bare NaN"])
def read_span(request):
    """Reads one span. The neighbour decides which of the two parsers sees it."""
    return lambda span: spans_of(from_json(Signal.TRACES, document(span, request.param)))[0]


# protobuf's own JSON mapping, with the ids respelled, is the independent reference.


def respell_ids(node, respell):
    if isinstance(node, list):
        return [respell_ids(item, respell) for item in node]
    if isinstance(node, dict):
        return {
            k: respell(v) if k in ID_SIZES else respell_ids(v, respell) for k, v in node.items()
        }
    return node


def stock_class(signal):
    return message_factory.GetMessageClass(STOCK_REQUESTS[signal])


def reference_read(signal, data):
    tree = respell_ids(json.loads(data), lambda id_: base64.b64encode(bytes.fromhex(id_)).decode())
    return json_format.ParseDict(tree, stock_class(signal)(), ignore_unknown_fields=True)


def reference_write(message):
    tree = json_format.MessageToDict(message, use_integers_for_enums=True)
    return respell_ids(tree, lambda id_: base64.b64decode(id_).hex())


def random_scalar(field, rng):
    def integer(bits, signed):
        return rng.getrandbits(rng.randint(0, bits - signed)) ^ -(signed and rng.random() < 0.5)

    if field.type == Field.TYPE_BYTES:
        return rng.randbytes(ID_SIZES.get(field.json_name, rng.randrange(9)))
    return {
        Field.CPPTYPE_STRING: lambda: "".join(
            rng.choices('a"\\\n\0é😀', k=rng.choice([0, 5, 3000]))
        ),
        Field.CPPTYPE_BOOL: lambda: rng.random() < 0.5,
        Field.CPPTYPE_DOUBLE: lambda: rng.choice([0.0, 3.0, 1e300, -math.inf, rng.random()]),
        Field.CPPTYPE_ENUM: lambda: rng.randrange(3),
        Field.CPPTYPE_INT32: lambda: integer(32, True),
        Field.CPPTYPE_INT64: lambda: integer(64, True),
        Field.CPPTYPE_UINT32: lambda: integer(32, False),
        Field.CPPTYPE_UINT64: lambda: integer(64, False),
    }[field.cpp_type]()


def fill(message, rng, depth=0):
    fields = list(message.DESCRIPTOR.fields)
    for field in rng.sample(fields, len(fields)):
        # Any request that sets this field is left to the lenient parser, so it has its own test.
        if field.name == "key_strindex":
            continue
        if depth > 2 and rng.random() < depth / 12:
            continue
        target = getattr(message, field.name)
        if is_repeated(field):
            for _ in range(rng.randint(1, 2)):
                if field.message_type:
                    fill(target.add(), rng, depth + 1)
                else:
                    target.append(random_scalar(field, rng))
        elif field.message_type:
            target.SetInParent()
            fill(target, rng, depth + 1)
        else:
            setattr(message, field.name, random_scalar(field, rng))
    return message


@pytest.mark.parametrize("signal", Signal)
@pytest.mark.parametrize("seed", range(12))
def test_every_field_agrees_with_protobufs_own_mapping(signal, seed):
    message = fill(stock_class(signal)(), random.Random(seed))
    written = to_json(signal, message.SerializeToString())
    snake_case = json_format.MessageToJson(message, preserving_proto_field_name=True).encode()

    assert b"\n" not in written
    assert json.loads(written) == reference_write(message)
    assert message.FromString(from_json(signal, written)) == message
    assert message.FromString(from_json(signal, snake_case)) == message


@pytest.mark.parametrize("signal", Signal)
@pytest.mark.parametrize("seed", range(12))
def test_fields_that_repeat_or_lie_apart_are_written_as_protobuf_reads_them(signal, seed):
    rng, item = random.Random(seed), STOCK_REQUESTS[signal]
    for number in (1, 2, 2):
        item = item.fields_by_number[number].message_type
    parts = [fill(message_factory.GetMessageClass(item)(), rng, 5) for _ in range(3)]
    wire = b"\xf8\x07\x01".join(part.SerializeToString() for part in parts)  # an unknown field
    wire = framed(0x0A, framed(0x12, framed(0x12, wire)))
    expected = reference_write(stock_class(signal).FromString(wire))
    assert json.loads(to_json(signal, wire)) == expected


@pytest.mark.parametrize(
    "path",
    sorted([*CAPTURES.glob("*.otlp.jsonl.gz"), *SHARED.glob("public-samples/*.json")]),
    ids=lambda path: path.name,
)
def test_real_traffic_is_read_right_and_written_back(path):
    content = path.read_bytes()
    requests = gzip.decompress(content).splitlines() if path.suffix == ".gz" else [content]
    key = re.search(rb"resource(Spans|Metrics|Logs)|$", requests[0])[1]
    signal = {b"Metrics": Signal.METRICS, b"Logs": Signal.LOGS}.get(key, Signal.TRACES)
    wires = [from_json(signal, request) for request in requests]

    # The reference is slow, so it reads only the last request.
    assert stock_class(signal).FromString(wires[-1]) == reference_read(signal, requests[-1])
    for wire in wires:
        again = from_json(signal, to_json(signal, wire))
        assert FULL.parse(signal, again) == FULL.parse(signal, wire)


@pytest.mark.parametrize(
    "spell",
    [
        bytes.hex,
        lambda id_: id_.hex().upper(),
        lambda id_: "0x" + id_.hex(),
        lambda id_: base64.b64encode(id_).decode(),
        lambda id_: base64.urlsafe_b64encode(id_).decode().rstrip("="),
    ],
)
def test_ids_are_read_in_any_spelling(read_span, spell):
    ids = {"traceId": spell(TRACE_ID), "spanId": spell(SPAN_ID)}
    span = read_span(json.dumps({**ids, "parentSpanId": spell(SPAN_ID), "links": [ids]}).encode())

    assert span.trace_id == span.links[0].trace_id == TRACE_ID
    assert span.span_id == span.parent_span_id == span.links[0].span_id == SPAN_ID


@pytest.mark.parametrize("form", ["{:x}", "{:#x}", "{:X}"])
def test_an_id_printed_as_a_number_gets_its_leading_zeros_back(read_span, form):
    for digits in range(1, 33):  # Some of these lengths would also be valid base64.
        trace, span = 16**digits - 3, 16 ** min(digits, 16) - 3
        ids = {"traceId": form.format(trace), "spanId": form.format(span)}
        found = read_span(json.dumps({**ids, "parentSpanId": ids["spanId"]}).encode())
        assert found.trace_id == trace.to_bytes(16)
        assert found.span_id == found.parent_span_id == span.to_bytes(8)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b'{"parentSpanId":"","status":null,"events":null,"links":[null]}', Span()),
        (b'{"spanId":"%s"}' % (b"ab" * 9), Span(span_id=b"\xab" * 9)),
        (b'{"future":{"name":[1]},"name":"a"}', Span(name=b"a")),
        (b'{"name":"a","name":"b"}', Span(name=b"b")),
        (b'{"name":404}', Span(name=b"404")),
        (b'{"kind":"SPAN_KIND_CLIENT"}', Span(kind=3)),
        (b'{"kind":"3"}', Span(kind=3)),
        (b'{"kind":"SPAN_KIND_FUTURE"}', Span()),
        (b'{"kind":77}', Span(kind=77)),
        (b'{"status":{"code":"Error"}}', Span(status={"code": 2})),
        (b'{"dropped_events_count":"7"}', Span(dropped_events_count=7)),
        (b'{"droppedEventsCount":7.0}', Span(dropped_events_count=7)),
        (b'{"endTimeUnixNano":"18446744073709551615"}', Span(end_time_unix_nano=2**64 - 1)),
        (b'{"endTimeUnixNano":18446744073709551615}', Span(end_time_unix_nano=2**64 - 1)),
        (b'{"endTimeUnixNano":1.700000000000000001e18}', Span(end_time_unix_nano=17 * 10**17 + 1)),
        (b'{"attributes":[{"key":"k"},null]}', Span(attributes=[{"key": b"k"}])),
        (b'{"attributes":[{"key":"k","value":null}]}', Span(attributes=[{"key": b"k"}])),
        (b'{"name":"cut \xe2\x82"}', Span(name=b"cut \xe2\x82")),
        (rb'{"name":"\ud83d \udc80 \ud83d\ude00"}', Span(name="\ufffd \ufffd 😀".encode())),
        (rb'{"name":"\\ud83d"}', Span(name=rb"\ud83d")),
    ],
)
def test_what_real_senders_write_is_read(read_span, text, expected):
    assert read_span(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"{}", AnyValue()),
        (b'{"doubleValue":null}', AnyValue()),
        (b'{"stringValue":""}', AnyValue(string_value=b"")),
        (b'{"stringValue":"\xff"}', AnyValue(string_value=b"\xff")),
        (b'{"stringValue":12}', AnyValue(string_value=b"12")),
        (b'{"stringValue":1.50}', AnyValue(string_value=b"1.50")),
        (b'{"string_value":"a","future":1}', AnyValue(string_value=b"a")),
        (b'{"stringValue":null,"boolValue":false}', AnyValue(bool_value=False)),
        (b'{"boolValue":"true"}', AnyValue(bool_value=True)),
        (b'{"intValue":0}', AnyValue(int_value=0)),
        (b'{"intValue":"-9223372036854775808"}', AnyValue(int_value=-(2**63))),
        (b'{"intValue":9007199254740993}', AnyValue(int_value=2**53 + 1)),
        (b'{"intValue":1e+21}', AnyValue(double_value=1e21)),
        (b'{"intValue":1.5}', AnyValue(double_value=1.5)),
        (b'{"doubleValue":3}', AnyValue(double_value=3)),
        (b'{"doubleValue":"0.1"}', AnyValue(double_value=0.1)),
        (b'{"doubleValue":"-Infinity"}', AnyValue(double_value=-math.inf)),
        (b'{"doubleValue":Infinity}', AnyValue(double_value=math.inf)),
        (b'{"doubleValue":"NaN"}', AnyValue(double_value=math.nan)),
        (b'{"doubleValue":NaN}', AnyValue(double_value=math.nan)),
        (b'{"bytesValue":"abcd"}', AnyValue(bytes_value=b"\x69\xb7\x1d")),
        (b'{"arrayValue":{}}', AnyValue(array_value={})),
    ],
)
def test_attribute_values_are_read_in_any_spelling(read_span, text, expected):
    value = read_span(attribute(text)).attributes[0].value
    assert value.SerializeToString() == expected.SerializeToString()


@pytest.mark.skipif(not hasattr(KeyValue(), "key_strindex"), reason="this OTLP has no such field")
def test_an_attribute_keeps_fields_beside_its_key_and_value(read_span):
    span = read_span(b'{"attributes":[{"keyStrindex":7,"value":{"stringValue":"v"}}]}')
    assert span.attributes[0].key_strindex == 7


def test_tempos_names_are_read():
    text = b'{"batches":[{"instrumentationLibrarySpans":[{"spans":[{"name":"a"}]}]}]}'
    assert from_json(Signal.TRACES, text) == request_of(Span(name=b"a"))


@pytest.mark.parametrize("text", [b"{}", b'{"resourceSpans":[]}', b'\xef\xbb\xbf{"future":1}\r\n'])
def test_an_empty_request_is_valid(text):
    assert from_json(Signal.TRACES, text) == b""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"spanId":"not hex at all!!"}', "spans[0].spanId: expected an id of 16 hex digits"),
        (b'{"kind":[3]}', "kind: expected an integer or a name such as SPAN_KIND_INTERNAL"),
        (b'{"endTimeUnixNano":-1}', "endTimeUnixNano: expected a whole number"),
        (b'{"endTimeUnixNano":1.5}', "within the field's range, found 1.5"),
        (b'{"endTimeUnixNano":"1e999999999"}', "endTimeUnixNano: expected a whole number"),
        (b'{"droppedEventsCount":4294967296}', "droppedEventsCount: expected a whole number"),
        (b'{"events":{}}', "events: expected an array, found {}"),
        (b'{"events":[{},3]}', "events[1]: expected an object, found 3"),
        (b'{"attributes":{"k":"v"}}', "attributes: expected an array"),
        (attribute(b'"plain"'), "attributes[0].value: expected an object, found 'plain'"),
        (attribute(b'{"intValue":"many"}'), "attributes[0].value.intValue: expected a whole"),
        (attribute(b'{"bytesValue":"?"}'), "value.bytesValue: expected a base64 string"),
    ],
)
def test_an_unreadable_value_is_named_with_its_place(read_span, text, message):
    with pytest.raises(BadInputError, match=re.escape(message)):
        read_span(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"resourceSpans":[}', "at column 19"),
        (b'{\n"resourceSpans":\n[}', "at column 2 of the document's line 3"),
        (b"[]", "is an object"),
        (b'{"resourceLogs":[]}', "holds logs, not traces. Send it to /v1/logs"),
        (document(b'{"flags":%s}' % (b"9" * 5000)), "thousands of digits"),
        (b"[" * 100_000, "nested more than"),
    ],
    ids=range(7),
)
def test_an_undecodable_request_is_refused_with_the_cause(text, message):
    with pytest.raises(BadInputError, match=re.escape(message)):
        from_json(Signal.TRACES, text)


NESTINGS = [b'{"arrayValue":{"values":[%s]}}', b'{"kvlistValue":{"values":[{"value":%s}]}}']


def nested(layer, depth):
    value = b'{"intValue":"1"}'
    for _ in range(depth):
        value = layer % value
    return document(attribute(value))


@pytest.mark.parametrize("layer", NESTINGS)
def test_nesting_is_read_and_written_up_to_the_limit_and_refused_beyond(layer):
    deepest = nested(layer, MAX_NESTING)
    assert to_json(Signal.TRACES, from_json(Signal.TRACES, deepest)) == deepest
    with pytest.raises(BadInputError, match=f"spans.0.*nested more than {MAX_NESTING} deep"):
        from_json(Signal.TRACES, nested(layer, MAX_NESTING + 1))


def test_protobuf_nested_past_the_limit_is_written_as_bytes_and_costs_no_neighbour():
    levels = [SHALLOW["common.v1.AnyValue"](int_value=1)]
    for _ in range(2000):
        levels.append(type(levels[0])(array_value={"values": [levels[-1].SerializeToString()]}))
    deep = SHALLOW["common.v1.KeyValue"](key=b"k", value=levels[-1]).SerializeToString()
    spans = [{"attributes": [deep]}, {"name": b"neighbour"}]
    request = SHALLOW.requests[Signal.TRACES](resource_spans=[{"scope_spans": [{"spans": spans}]}])

    written, neighbour = written_spans(request.SerializeToString())

    value = written["attributes"][0]["value"]
    for _ in range(MAX_NESTING):
        (value,) = value["arrayValue"]["values"]
    rest = levels[-1 - MAX_NESTING].array_value
    assert base64.b64decode(value["bytesValue"]) == rest.SerializeToString()
    assert neighbour == {"name": "neighbour"}


def test_invalid_utf8_and_nan_are_written_as_valid_json():
    span = Span(
        name=b"cut \xe2\x82", attributes=[{"key": b"\xff", "value": {"double_value": math.nan}}]
    )
    assert written_spans(request_of(span)) == [
        {"name": "cut \ufffd", "attributes": [{"key": "\ufffd", "value": {"doubleValue": "NaN"}}]}
    ]


@pytest.mark.parametrize("damage", [lambda wire: wire[:-1], lambda wire: wire[:-3] + b"\x0a\x7fk"])
def test_damaged_protobuf_is_bad_input(damage):
    with pytest.raises(BadInputError, match="protobuf"):
        to_json(Signal.TRACES, damage(request_of(Span(attributes=[{"key": b"k"}]))))


def test_a_span_with_thousands_of_attributes_survives_a_round_trip():
    pairs = [
        {"key": b"k%d" % n, "value": {"string_value": b"v" * (n % 200)}} for n in range(10_000)
    ]
    wire = request_of(Span(attributes=pairs * 2))
    assert from_json(Signal.TRACES, to_json(Signal.TRACES, wire)) == wire


def test_any_json_is_parsed_with_the_same_tolerance():
    assert parse_json(b'{"ts":18446744073709551617,"x":-Infinity}') == {
        "ts": 2**64 + 1,
        "x": -math.inf,
    }
    with pytest.raises(BadInputError, match="column 2"):
        parse_json(b"{,}")
