"""Fuzzes the wire views through the budget, and recovery from damage. Needs `pip install atheris`.

    python -m benchmarks.fuzz_spool wire|spans|state [-max_total_time=60]

wire, spans: a request gets BadInputError, or its spans are accounted for, bundled or not alike.
state: however a state directory is damaged, it opens, and nothing comes out that did not go in.
"""

import logging
import random
import shutil
import struct
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gapline"]):
    from gapline.budget.core import Budget
    from gapline.budget.receipt import Reason
    from gapline.budget.span import STAND_IN, Made, receipts_among
    from gapline.conventions.table import ConventionTable
    from gapline.errors import BadInputError
    from gapline.otlp.render import render
    from gapline.otlp.split import count_items, cut
    from gapline.otlp.surgery import WireMedium
    from gapline.otlp.views import SpanReader
    from gapline.otlp.wire import FIRST_FIELD, SECOND_FIELD, framed
    from gapline.service import pipeline
    from gapline.settings.model import PolicySettings

import msgspec

from gapline.budget.run import Run
from tests.support import traces
from tests.support.spooling import Spool

WORK = Path(tempfile.mkdtemp(prefix="gapline-fuzz-"))
STORED = Path(__file__).parents[1] / "tests" / "data" / "state-v1"
LIMITS = {"events": 6, "fragments": 2, "reserve": 2}
POLICIES = [
    PolicySettings.model_validate({"budget": LIMITS}),
    PolicySettings.model_validate({"budget": {"events": 30, "reserve": 2}}),
    PolicySettings.model_validate(
        {"budget": {"events": 12, "bytes": "16KiB"}, "run": {"attributes": ["session.id"]}}
    ),
]
READERS = [SpanReader(policy) for policy in POLICIES]
MEDIUM = WireMedium(ConventionTable(()))
BETWEEN_SPANS = b"||"
EDIT = struct.Struct("<BBHB")  # file, kind of damage, place, byte


def fuzz_wire(data):
    for policy, reader in zip(POLICIES, READERS, strict=True):
        try:
            spans = reader.read(data)
        except BadInputError:
            return
        arrived = 3 * _events(spans)
        budget, out = _three_times(policy, partial(reader.read, data))
        _, bundled = _three_times(policy, partial(reader.read, data, bundled=True))
        assert render(bundled) == render(out)
        notes = receipts_among(out)
        assert arrived == _events(out) + sum(note.omitted_events for note in notes) or any(
            span.kind == STAND_IN for span in spans
        )
        for note in notes:
            note.json_line()
        request = render(out)
        assert sum(map(count_items, cut(request, 512))) == len(out)
        failed = budget.fail(reader.read(request), Reason.EXPORT_FAILED, 2)
        reader.read(render(failed + budget.report_failures(2)))


def fuzz_spans(data):
    """Sound framing around whatever spans, so that fewer inputs are refused at the door."""
    scope = b"".join(framed(SECOND_FIELD, span) for span in data.split(BETWEEN_SPANS))
    fuzz_wire(framed(FIRST_FIELD, framed(SECOND_FIELD, scope)))


def _three_times(policy, read):
    ids = random.Random(0).randbytes
    budget = Budget(policy.budget, policy.run, MEDIUM, instance="fuzz", random_bytes=ids)
    out = [span for _ in range(3) for span in budget.admit(read(), 0)]
    for run in budget.runs.active.values():
        msgspec.msgpack.decode(msgspec.msgpack.encode(run), type=Run)
    return budget, out + budget.settle_all(1)


def _events(spans):
    return sum(1 + len(span.events) for span in spans if not isinstance(span.payload, Made))


def fuzz_state(data):
    folder = WORK / "state"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(STORED, folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "version")
    for which, kind, place, byte in EDIT.iter_unpack(data[: len(data) - len(data) % EDIT.size]):
        path = files[which % len(files)]
        content = bytearray(path.read_bytes() if path.exists() else b"")
        place %= len(content) + 1
        content[place : None if kind == 1 else place + 1] = [byte]
        path.write_bytes(content)
        if kind == 0:
            path.unlink()
    with Spool(folder) as spool:
        spool.send([traces.span(1, trace=99)])
        for each in spool.finish():
            if not traces.is_receipt(each):
                made = traces.span(int.from_bytes(each.span_id))
                assert (each.name, each.end_time_unix_nano) == (made.name, made.end_time_unix_nano)
        spool.checkpoint()
        assert not spool.pipeline.damage_found


def wire_seeds():
    model = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "session.id": "s"}
    tool = {"gap.kind": "dispatch", "gen_ai.tool.call.id": "call", "gap.ordinal": 3}
    events = [traces.CHUNK, ("exception", {"text": "é" * 900}), ("note", tool)] * 2
    for attributes in ({}, model, tool, traces.FRAGMENT, {"text": "é" * 1500}):
        for own_events in ((), events[::3], events):
            spans = traces.steps(2, 3, attributes=attributes, events=own_events)
            yield traces.request([*spans, traces.span(1, error=True)])
    yield traces.request([*traces.steps(2, 12), traces.span(1)])
    earlier = traces.Harness(budget=LIMITS)
    earlier.send([*traces.steps(2, 9), traces.span(20, 8, flags=traces.REMOTE)])
    earlier.finish()
    yield b"".join(earlier.requests)


def span_seeds():
    for request in wire_seeds():
        yield BETWEEN_SPANS.join(each.SerializeToString() for each in traces.spans_in(request))


def state_seeds():
    return [EDIT.pack(which, kind, 100, 1) for which in range(4) for kind in range(3)]


def main():
    targets = {
        "wire": (fuzz_wire, wire_seeds),
        "spans": (fuzz_spans, span_seeds),
        "state": (fuzz_state, state_seeds),
    }
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    target, seeds = targets[sys.argv[1]]
    logging.disable()
    pipeline.LINGER_SECONDS = 0
    corpus = WORK / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], f"-artifact_prefix={WORK}/", *sys.argv[2:], str(corpus)], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
