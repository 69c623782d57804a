"""Fuzzes the walk over OTLP bytes, the budget and recovery. Needs `pip install atheris`.

    python -m benchmarks.fuzz_spool wire|spans|state [-max_total_time=60]

wire, spans: a request gets BadInputError, or its spans are accounted for and stay protobuf.
state: however a state directory is damaged, it opens, and nothing comes out that did not go in.
"""

import logging
import random
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gapline"]):
    from gapline.budget.core import Budget
    from gapline.budget.item import Synthetic, receipts_among
    from gapline.budget.receipt import Reason
    from gapline.conventions import kind
    from gapline.errors import BadInputError
    from gapline.otlp.framing import framed
    from gapline.otlp.messages import SHALLOW
    from gapline.otlp.signals import Signal
    from gapline.otlp.split import count_items
    from gapline.service import pipeline
    from gapline.settings.model import PolicySettings
    from gapline.spool import pages
    from gapline.wire import edit
    from gapline.wire.reader import SpanReader
    from gapline.wire.render import render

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
BETWEEN_SPANS = b"||"
EDIT = struct.Struct("<BBHB")  # file, kind of damage, place, byte


def fuzz_wire(data):
    for policy, reader in zip(POLICIES, READERS, strict=True):
        try:
            spans = reader.read(data)
        except BadInputError:
            return
        arrived = _events(spans)
        is_plain = not any(span.has(kind.STAND_IN | kind.RECEIPT) for span in spans)
        budget = Budget(policy, edit.WireEditor(), "fuzz", random.Random(0).randbytes)
        out = budget.admit(spans, 0)
        pages.restore(Budget(policy, edit.WireEditor(), "fuzz"), pages.all_pages(budget))
        out += budget.shut_down(1)
        notes = receipts_among(out)
        if is_plain and not budget.outlet.resent_spans:
            assert arrived == _events(out) + sum(note.omitted_events for note in notes)
        for note in notes:
            note.json_line()
        request = _rendered(out)
        assert count_items(request) == len(out) or not _protobuf_accepts(data)
        assert _protobuf_accepts(request) or not _protobuf_accepts(data)
        failed = budget.fail(reader.read(request), Reason.EXPORT_FAILED, 2)
        reader.read(_rendered(failed + budget.report_failures(2)))


def _rendered(spans):
    return b"".join(each.request for each in render(spans, 512))


def _protobuf_accepts(request):
    try:
        SHALLOW.parse(Signal.TRACES, request)
    except BadInputError:
        return False
    return True


def fuzz_spans(data):
    """Sound framing around whatever spans, so that fewer inputs are refused at the door."""
    scope = b"".join(framed(0x12, span) for span in data.split(BETWEEN_SPANS))
    fuzz_wire(framed(0x0A, framed(0x12, scope)))


def _events(spans):
    own = [span for span in spans if not isinstance(span.payload, Synthetic)]
    return sum(1 + span.kept_event_count() for span in own)


def fuzz_state(data):
    folder = WORK / "state"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(STORED, folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "version")
    for which, harm, place, byte in EDIT.iter_unpack(data[: len(data) - len(data) % EDIT.size]):
        path = files[which % len(files)]
        content = bytearray(path.read_bytes() if path.exists() else b"")
        place %= len(content) + 1
        content[place : None if harm == 1 else place + 1] = [byte]
        path.write_bytes(content)
        if harm == 0:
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
