"""Fuzzes the JSON codec, decompression and the file reader. Needs `pip install atheris`.

    python benchmarks/fuzz_formats.py json|protobuf|file|body [-max_total_time=60]

Any input must give a result or BadInputError, and whatever is read must survive a round trip.
"""

import contextlib
import gzip
import json
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gapline"]):
    from gapline.errors import BadInputError
    from gapline.otlp.compression import compress, decompress
    from gapline.otlp.files import Request, requests_in
    from gapline.otlp.json import from_json, to_json
    from gapline.otlp.messages import SHALLOW
    from gapline.otlp.records import cut_records
    from gapline.otlp.signals import Signal

VALUES = [
    {"stringValue": "a\\\n😀"},
    {"intValue": "-12"},
    {"intValue": 1e21},
    {"doubleValue": "NaN"},
    {"bool_value": True},
    {"bytesValue": "YWJj"},
    {"arrayValue": {"values": [{"kvlistValue": {"values": [{"key": "k", "value": {}}]}}]}},
]
IDS = {"traceId": "ab" * 16, "spanId": "zc3Nzc3Nzc0="}
SPAN = {**IDS, "name": "a", "kind": "SPAN_KIND_CLIENT", "flags": 256, "status": {"code": 2}}
EVENT = {"timeUnixNano": "1700000000000000001", "name": "new_token"}
POINT = {"scale": -1, "sum": 0.5, "positive": {"bucketCounts": ["1", 2]}, "exemplars": [IDS]}
SPANS = [{**SPAN, "events": [EVENT], "links": [IDS]}]
SPANS += [{"attributes": [{"key": "k", "value": value}]} for value in VALUES]
METRIC = {"name": "m", "exponentialHistogram": {"dataPoints": [POINT]}}
LOG = {**IDS, "severityNumber": 9, "body": VALUES[-1]}
SEEDS = [
    *((Signal.TRACES, {"resourceSpans": [{"scopeSpans": [{"spans": [s]}]}]}) for s in SPANS),
    (Signal.METRICS, {"resourceMetrics": [{"scopeMetrics": [{"metrics": [METRIC]}]}]}),
    (Signal.LOGS, {"resourceLogs": [{"scopeLogs": [{"logRecords": [LOG]}]}]}),
]
ENCODINGS = ["gzip", "deflate", "zstd", "snappy", "lz4"]
LIMIT = 4096
LEADING_ZEROS = re.compile(rb'(?<=Id":")0+')  # An id that is too short gains them when it is read.
SAMPLES = Path(__file__).parents[1] / "tests" / "data" / "formats"


def round_trip(signal, written):
    json.loads(written.decode())
    return to_json(signal, from_json(signal, written))


def fuzz_json(data):
    for signal in Signal:
        try:
            request = from_json(signal, data)
        except BadInputError as error:
            str(error).encode()  # The message goes into a reply.
        else:
            written = to_json(signal, request)
            assert round_trip(signal, written) == written


def fuzz_protobuf(data):
    for signal in Signal:
        try:
            written = to_json(signal, data)
        except BadInputError:
            continue
        again = round_trip(signal, written)
        assert LEADING_ZEROS.sub(b"", again) == LEADING_ZEROS.sub(b"", written)
        assert round_trip(signal, again) == again


def fuzz_file(data):
    records = list(cut_records([data]))
    lines = [record.line for record in records]
    assert lines == sorted(lines)
    for record in records:
        for item in requests_in(record):
            if isinstance(item, Request):
                SHALLOW.parse(item.signal, item.data)
            else:
                item.cause.encode()


def fuzz_body(data):
    for encoding in ENCODINGS:
        with contextlib.suppress(BadInputError):
            assert len(decompress(encoding, data, LIMIT)) <= LIMIT


def seed_inputs():
    yield from (sample.read_bytes() for sample in SAMPLES.iterdir())
    for signal, document in SEEDS:
        line = json.dumps(document).encode()
        request = from_json(signal, line)
        packed = compress("zstd", request)
        yield from (line, line + b"\n" + line, json.dumps(document, indent=1).encode(), request)
        yield from (gzip.compress(line), compress("deflate", line), packed)
        yield b"".join(len(each).to_bytes(4) + each for each in (request, packed, line))
    yield b"\x03\x08abc"
    yield b"\xff\x06\x00\x00sNaPpY"
    yield b"\x04\x22\x4d\x18\x60\x40\x82\x03\x00\x00\x80abc\x00\x00\x00\x00"


def main():
    targets = {"json": fuzz_json, "protobuf": fuzz_protobuf, "file": fuzz_file, "body": fuzz_body}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    corpus = Path(tempfile.mkdtemp(prefix="gapline-fuzz-"))
    for number, seed in enumerate(seed_inputs()):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], *sys.argv[2:], str(corpus)], targets[sys.argv[1]])
    atheris.Fuzz()


if __name__ == "__main__":
    main()
