"""Which spans and log records come back, and as what."""

import pytest

from gapline.otlp.framing import framed
from gapline.otlp.messages import Span
from gapline.otlp.signals import Signal
from tests.support import backend as replies
from tests.support.archiving import Archiving, Restored, cli, record, records_in, trace_id
from tests.support.backend import Backend
from tests.support.shared import CAPTURES, needs_shared
from tests.support.traces import (
    REMOTE,
    attributes_of,
    numbers,
    request,
    requests_in_file,
    span,
    spans_in,
    steps,
)

SESSION = {"session.id": "s 1"}
CODEX = {"event_name": "codex.sse_event", "event_kind": "response.output_text.delta"}


def test_a_run_is_taken_out_of_shared_requests_with_its_resources_and_in_order(writer, archive):
    ours, theirs = request(steps(2, 2), service="a"), request(steps(2, 2, trace=2), service="b")
    mixed = request([span(4, 1, trace=2), span(4, 1)], scope="other")
    writer.pipeline.admit(Signal.TRACES, theirs + ours + mixed)
    writer.store()
    writer.send_logs(record("ours", 1), record("theirs", 2), record("nobody's"), record("ours", 1))
    writer.send([span(1)])
    writer.stop()

    restored = Restored(archive, 1)
    assert [signal for signal, _ in restored.requests] == ["traces", "logs", "traces"]
    assert restored.requests[0][1] == ours + request([span(4, 1)], scope="other")
    assert (restored.texts, restored.doubts) == (["ours", "ours"], "")


@pytest.mark.parametrize("typed", ["00AB" + "CD" * 14, "ab" + "cd" * 14, " 0x00ab" + "cd" * 14])
def test_a_trace_id_may_be_typed_as_back_ends_show_it(typed, writer, archive):
    writer.send([span(1, trace=int("ab" + "cd" * 14, 16))])
    writer.stop()
    assert numbers(Restored(archive, typed).spans) == [1]


def test_a_named_run_has_its_traces_and_their_records(tmp_path, archive):
    with Archiving(tmp_path / "state", archive, run={"attributes": ["session.id"]}) as writer:
        writer.send_logs(record("early", 1), record("of another", 1, session_id="s 2"))
        writer.store()
        writer.send([span(1, attributes=SESSION), span(2, 1), span(3, trace=3)])
        writer.pipeline.admit(Signal.TRACES, request([span(4, trace=2)], resource=SESSION))
        writer.send_logs(record("named", session_id="s 1"), record("late", 2), record("no", 3))
        writer.send_logs(record("by resource"), session_id="s 1")
        writer.stop()
    named, trace = Restored(archive, "s 1"), Restored(archive, 1)
    assert numbers(named.spans) == [1, 4]
    assert named.texts == ["early", "named", "late", "by resource"]
    assert (numbers(trace.spans), trace.texts) == ([1, 2], ["early", "of another"])


def test_a_convention_names_a_records_run_and_an_ordinary_log_has_none(writer, archive):
    writer.send_logs(
        record("delta", **CODEX, conversation_id="c1"),
        record("another's", **CODEX, conversation_id="c2"),
        record("ordinary", conversation_id="c1"),
    )
    writer.stop()
    assert Restored(archive, "c1").texts == ["delta"]


@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.gz", "run.binpb"])
def test_the_file_has_both_signals_and_replaces_what_was_there(name, writer, archive, tmp_path):
    writer.send([span(2, 1), span(1)])
    writer.send_logs(record("hello", 1))
    writer.stop()
    output = tmp_path / name
    for _ in range(2):
        done = cli("restore", trace_id(1), "--archive", archive, "-o", output)
    assert (done.exit_code, done.output) == (0, f"Restored 2 spans and 1 log record to {output}.\n")
    assert requests_in_file(output) == [each for _, each in Restored(archive, 1).requests]
    assert output.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("odd", [b"\xa2\x06\x03new", Span(trace_state=b"\xff").SerializeToString()])
def test_what_json_cannot_carry_is_pointed_out_and_protobuf_has_it(odd, writer, archive, tmp_path):
    ours, theirs = span(1).SerializeToString() + odd, span(1, trace=2).SerializeToString()

    def request_of(*spans):
        return framed(0x0A, framed(0x12, b"".join(framed(0x12, each) for each in spans)))

    writer.pipeline.admit(Signal.TRACES, request_of(ours, theirs))
    writer.stop()
    command = "restore", trace_id(1), "--archive", archive, "-o"
    assert "JSON cannot carry" in cli(*command, tmp_path / "run.jsonl").output
    assert "JSON" not in cli(*command, tmp_path / "run.binpb").output
    assert requests_in_file(tmp_path / "run.binpb") == [request_of(ours)]


def test_a_copy_has_new_ids_the_same_shape_and_a_way_back(writer, archive):
    links = [{"trace_id": (n).to_bytes(16), "span_id": (2).to_bytes(8)} for n in (1, 7)]
    originals = [
        span(2, 1, attributes={"langsmith.span.id": "x", "kept": 1}, events=["event"]),
        span(3, 2, links=links),
        span(1, 99, flags=REMOTE),
    ]
    writer.send(originals)
    writer.send_logs(record("hello", 1))
    writer.stop()
    with Backend() as backend:
        done = cli("restore", trace_id(1), "--archive", archive, "--to", backend.url)
    child, grandchild, top = copies = backend.spans()
    [logged] = records_in(*backend.requests(Signal.LOGS))

    assert done.exit_code == 0
    assert f"Trace {top.trace_id.hex()} is the copy of {trace_id(1)}" in done.output
    assert "will count again" in done.output
    assert {each.trace_id for each in (*copies, logged)} == {top.trace_id} != {(1).to_bytes(16)}
    assert not {each.span_id for each in copies} & {each.span_id for each in originals}
    assert [each.parent_span_id for each in copies] == [top.span_id, child.span_id, b""]
    assert logged.span_id == top.span_id
    assert [(link.trace_id, link.span_id) for link in grandchild.links] == [
        (top.trace_id, child.span_id),
        ((7).to_bytes(16), (2).to_bytes(8)),
        ((1).to_bytes(16), (3).to_bytes(8)),
    ]
    marks = {"gap.restored": True, "gap.restored_from": trace_id(1)}
    assert (attributes_of(child), attributes_of(logged)) == ({"kept": 1} | marks, marks)
    assert child.events == originals[0].events


@pytest.mark.parametrize(
    ("refused", "code", "said"),
    [(Signal.LOGS, 0, "It takes no logs"), (Signal.TRACES, 1, "did not take 1 span")],
)
def test_a_back_end_may_do_without_logs_but_not_without_spans(refused, code, said, writer, archive):
    writer.send([span(1)])
    writer.send_logs(record("hello", 1))
    writer.stop()
    with Backend() as backend:
        backend.rule = lambda got: replies.NOT_FOUND if got.signal is refused else replies.ACCEPT
        done = cli(
            "restore", trace_id(1), "--archive", archive, "--to", backend.url, "--timeout=0.2"
        )
    assert (done.exit_code, said in done.output) == (code, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("nobody --archive archive -o out", "has no run 'nobody'"),
        ("RUN --archive elsewhere -o out", "there is no archive at"),
        ("RUN --archive state/journal -o out", "cannot read the archive"),
        ("RUN --archive archive -o missing/out", "cannot write to missing/out"),
        ("RUN --archive archive --to out", "takes the URL of a back end"),
        ("RUN --archive archive", "Give either -o OUTPUT"),
        ("RUN -o out", "Name the archive"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(flags, said, writer, tmp_path, monkeypatch):
    writer.send([span(1)])
    writer.stop()
    monkeypatch.chdir(tmp_path)
    done = cli("restore", *flags.replace("RUN", trace_id(1)).split())
    assert (done.exit_code, said in done.output) == (2, True), done.output
    assert not (tmp_path / "out").exists()


@needs_shared
@pytest.mark.parametrize("name", ["pydantic_ai", "openinference_langgraph", "strands"])
def test_repeated_history_is_folded(name, writer, archive):
    requests = requests_in_file(CAPTURES / f"{name}-long.otlp.jsonl.gz")
    for each in requests:
        writer.pipeline.admit(Signal.TRACES, each)
        writer.archiver.pack(0)
    writer.stop()
    stored = sum(path.stat().st_size for path in archive.rglob("*") if path.is_file())
    assert stored < 0.05 * sum(map(len, requests))
    sent = spans_in(*requests)
    wanted = [each for each in sent if each.trace_id == sent[-1].trace_id]
    assert Restored(archive, sent[-1].trace_id.hex()).spans == wanted


@needs_shared
def test_a_codex_session_comes_back_by_its_conversation(writer, archive):
    requests = requests_in_file(CAPTURES / "codex_cli-long.logs.otlp.jsonl.gz")
    for each in requests:
        writer.pipeline.admit(Signal.LOGS, each)
    writer.stop()
    sent = records_in(*requests)
    conversation = attributes_of(sent[-1])["conversation.id"]
    wanted = [each for each in sent if conversation in attributes_of(each).values()]
    assert len(wanted) > 11_000
    assert Restored(archive, conversation).records == wanted
