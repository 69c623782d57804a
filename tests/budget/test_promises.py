"""Each promise, by example."""

import pytest

from gapline.errors import BadInputError
from gapline.otlp.framing import framed
from gapline.otlp.messages import Span, TracesRequest
from tests.support.promises import assert_accounted
from tests.support.traces import (
    CHUNK,
    EPOCH,
    FRAGMENT,
    TOOL,
    Harness,
    attributes_of,
    count_events,
    in_batches,
    is_stand_in,
    numbers,
    ordinals,
    own,
    receipts,
    request,
    span,
    steps,
)

SMALL = {"events": 32, "fragments": 8, "reserve": 12, "opening": 32}


def budgeted(spans, batch=1000, **settings):
    harness = Harness(**settings)
    for part in in_batches(spans, batch):
        harness.send(part)
    return harness.finish()


def omitted(note):
    return note["omittedEvents"], note["omittedFragmentEvents"], note["omittedOtherEvents"]


@pytest.mark.parametrize("batch", [1, 100, 1000])
def test_258_fragment_spans_then_512_others_omit_259(batch):
    sent = [*steps(2, 258, attributes=FRAGMENT), *steps(260, 511), span(1)]
    *kept, receipt = left = budgeted(sent, batch)
    assert len(kept) == 511
    assert [omitted(note) for note in receipts(left)] == [(259, 2, 257)]
    assert receipt.parent_span_id == sent[-1].span_id


def test_258_fragment_events_then_512_others_omit_259():
    kept, _ = left = budgeted([span(1, events=[CHUNK] * 258 + [f"n{n}" for n in range(511)])])
    assert count_events([kept]) == 511
    assert kept.dropped_events_count == 259
    assert kept.events[-1].name == b"n510"
    assert [omitted(note) for note in receipts(left)] == [(259, 2, 257)]


def test_a_run_of_511_events_passes_whole_even_if_no_parent_ever_comes():
    sent = [span(n, 1000 + n, attributes=FRAGMENT if n <= 256 else {}) for n in range(1, 512)]
    left = budgeted(sent, batch=10)
    assert numbers(left) == numbers(sent)
    assert not receipts(left)


@pytest.mark.parametrize(
    ("options", "budget"), [({"attributes": TOOL}, {}), ({}, {"opening": 512})]
)
def test_steps_or_a_full_opening_mean_no_delay_until_only_the_reserve_is_left(options, budget):
    harness = Harness(budget=budget)
    assert len(harness.send(steps(2, 446, **options))) == 446  # and one slot awaits their parent
    assert harness.send(steps(448, 1, **options)) == []
    assert numbers(harness.send([span(1)])) == [448, 1]


def test_the_ending_and_a_late_error_outlive_the_middle():
    sent = [*steps(2, 100), span(102, 1, error=True), *steps(103, 100), span(1)]
    kept = numbers(budgeted(sent, batch=5, budget=SMALL))
    assert kept == [*range(2, 20), 102, *range(192, 203), 1]


def test_publications_are_kept_by_default():
    mark = {"gap.kind": "publication", "gap.id": "answer"}
    sent = [*steps(2, 50, events=["note"]), span(52, 1, events=["note", ("sent", mark)])]
    left = budgeted([*sent, *steps(53, 50, error=True), span(1)], budget=SMALL)
    (kept,) = (each for each in left if numbers([each]) == [52])
    assert [event.name for event in kept.events] == [b"sent"]


def test_no_reserve_is_first_come_first_kept():
    harness = Harness(budget={"events": 10, "reserve": 0})
    assert numbers(harness.send(steps(2, 20))) == list(range(2, 11))
    left = harness.send([span(1, events=["note"])])
    assert (numbers(left), count_events(left[:1])) == ([1], 1)
    assert receipts(left)[0]["ancestorsOverBudget"] == 1


def test_an_omitted_parent_leaves_as_a_stand_in_and_stays_counted():
    parent = span(50, 1, name="plan", attributes={"secret": "text"})
    sent = [*steps(2, 48, name="plan"), parent, *steps(51, 50), span(101, 50), span(1)]
    left = budgeted(sent, batch=4, budget=SMALL)
    (stand_in,) = filter(is_stand_in, left)
    assert attributes_of(stand_in).keys() == {"gap.stand_in", "gap.ordinal"}
    for field in (
        "span_id",
        "parent_span_id",
        "name",
        "start_time_unix_nano",
        "end_time_unix_nano",
    ):
        assert getattr(stand_in, field) == getattr(parent, field)
    assert len(left) == 32
    assert_accounted(sent, left)


def test_a_chain_of_ancestors_passes_the_ceiling_and_the_receipt_says_by_how_much():
    sent = [span(number, number - 1) for number in range(3000, 0, -1)]
    left = budgeted(sent, budget=SMALL)
    assert numbers(left) == numbers(sent)
    assert (omitted(receipts(left)[0]), receipts(left)[0]["ancestorsOverBudget"]) == (
        (0, 0, 0),
        2969,
    )


def test_a_parent_never_seen_or_forgotten_is_counted_and_not_invented():
    sent = [*steps(2, 200), span(300, 40), span(301, 999), span(1)]
    left = budgeted(sent, batch=10, budget=SMALL, run={"max_omitted_spans": 20})
    assert not any(map(is_stand_in, left))
    assert receipts(left)[0]["unresolvedParents"] == 2


def test_a_receipt_hangs_on_a_stand_in_when_nothing_else_left():
    stand_in, receipt = budgeted([span(1, attributes=FRAGMENT)], budget={"fragments": 0})
    assert is_stand_in(stand_in)
    assert receipt.parent_span_id == stand_in.span_id


def test_a_receipt_holds_counts_names_and_ids_within_the_time_of_the_loss():
    model = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "prompt": "private"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "call_9"}
    lost = [span(30, 1, name="chat", attributes=model), span(31, 1, attributes=tool), span(32, 1)]
    sent = [*steps(2, 18, dropped_events_count=2), span(1), *lost]
    harness = Harness(budget={"events": 20, "reserve": 0, "usage_spans": False})
    harness.send(sent)
    receipt = harness.finish()[-1]
    (note,) = receipts([receipt])
    assert note["omittedNames"] == {"step": 2, "chat": 1}
    assert (note["omittedCallIds"], note["omittedModelTurns"]) == (["call_9"], 1)
    assert note["omittedInputTokens"] == 7
    assert "omittedOutputTokens" not in note  # unknown, which is not zero
    assert (note["upstreamDroppedEvents"], note["afterOrdinal"]) == (36, 19)
    assert b"private" not in receipt.SerializeToString()
    assert (receipt.start_time_unix_nano, receipt.end_time_unix_nano) == (
        EPOCH + 30_000,
        EPOCH + 32_900,
    )
    assert receipt.status.code == 0
    assert note["omittedSteps"] == 2
    (resource,) = TracesRequest.FromString(harness.requests[1]).resource_spans
    assert attributes_of(resource.resource) == {"service.name": "agent"}
    assert [scope.scope.name for scope in resource.scope_spans] == [b"gapline"]


def test_the_lists_of_a_receipt_are_bounded_and_state_their_remainder():
    def call(n):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.call.id": f"call_{n:030}",
        }
        return span(n, 1, name=f"{n}" + "é" * 500, attributes=attributes)

    receipt = budgeted([*map(call, range(2, 1002)), span(1)], batch=50, budget=SMALL)[-1]
    (note,) = receipts([receipt])
    assert all(len(str(value).encode()) <= 2048 for value in attributes_of(receipt).values())
    assert len(note["omittedCallIds"]) + note["omittedCallIdsRemainder"] == 970
    assert sum(note["omittedNames"].values()) + note["omittedNamesRemainder"] == 970


@pytest.mark.parametrize("opening", [0, 32])
def test_a_gap_is_placed_at_the_first_lost_span_and_not_at_an_early_fragment(opening):
    sent = [span(2, 1, name="chat", events=[CHUNK] * 20), *steps(3, 50), span(1)]
    left = budgeted(sent, batch=1, budget=SMALL | {"opening": opening})
    kept, after = numbers(left), receipts(left)[0]["afterOrdinal"]
    assert kept[:after] == list(range(2, after + 2))
    assert kept[after] > after + 2


def test_an_unknown_status_code_does_not_shift_an_error_to_a_neighbour():
    sent = [span(n, 1, attributes=FRAGMENT, status={"code": n}) for n in range(200, 1, -1)]
    assert numbers(budgeted(sent, budget={"fragments": 0})) == [2]


def test_drops_before_gapline_are_no_cause_for_a_receipt():
    assert not receipts(budgeted([span(1, dropped_events_count=9)]))


def test_spans_leave_in_arrival_order_without_regrouping():
    harness = Harness()
    origins = ["a", "b", "a", "b"]
    parts = [request([span(n, 9)], service=s, scope=s) for n, s in enumerate(origins, 1)]
    left = harness.send_request(b"".join(parts))
    assert (numbers(left), ordinals(left)) == ([1, 2, 3, 4], [1, 2, 3, 4])
    groups = TracesRequest.FromString(harness.requests[0]).resource_spans
    assert [attributes_of(group.resource)["service.name"] for group in groups] == origins


def test_unknown_fields_and_invalid_utf8_pass_also_on_a_trimmed_span():
    unknown = b"\xc2\x3e\x03new"  # field 1000
    odd = span(1, events=[CHUNK] * 3, trace_state=b"a=b", flags=0x101)
    odd.name = b"\xff\xfe"
    odd.attributes.add(key=b"\xc3").value.string_value = b"\x80gap.kind"
    odd.links.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    scope = unknown + framed(0x12, odd.SerializeToString() + unknown)
    harness = Harness(budget={"fragments": 2})
    kept, _ = harness.send_request(framed(0x0A, unknown + framed(0x12, scope)))

    del kept.attributes[-2:], odd.events[-1]
    odd.dropped_events_count = 1
    assert kept == Span.FromString(odd.SerializeToString() + unknown)
    assert harness.requests[0].count(unknown) == 3


ODD_SPANS = {
    "its own parent": [span(500, 500)],
    "a cycle": [span(500, 501), span(501, 502), span(502, 500)],
    "a repeated id": [span(500, 1), span(500, 1, name="other"), span(500, 500)],
    "no span id": [Span(trace_id=(1).to_bytes(16), parent_span_id=(1).to_bytes(8))],
    "nothing but a trace id": [Span(trace_id=(1).to_bytes(16), parent_span_id=b"x", events=[{}])],
}


@pytest.mark.parametrize("position", [0, 60, 100])
@pytest.mark.parametrize("odd", ODD_SPANS)
def test_an_odd_span_costs_its_neighbours_nothing(odd, position):
    sent = steps(2, 100, events=["note"])
    sent[position:position] = ODD_SPANS[odd]
    sent += [span(600, 500), span(1)]
    left = budgeted(sent, batch=7, budget=SMALL)
    assert count_events(own(left)) + receipts(left)[0]["omittedEvents"] == count_events(sent)
    assert {2, 600, 1} <= set(numbers(left))


@pytest.mark.parametrize("trace_id", [b"", bytes(16), b"short"])
def test_a_span_of_no_run_passes_unbudgeted(trace_id):
    sent = [Span(trace_id=trace_id, name=b"loose", events=[{"name": CHUNK.encode()}])] * 50
    assert budgeted(sent, budget=SMALL) == sent


@pytest.mark.parametrize(
    ("spans", "words"),
    [
        (b"\x12\x00" * 50_001, "more than 50,000 spans"),
        (framed(0x12, b"\x5a\x00" * 500_001), "more than 500,000 span events"),
    ],
    ids=["spans", "events"],
)
def test_a_request_with_too_many_spans_or_events_is_refused(spans, words):
    with pytest.raises(BadInputError, match=words):
        Harness().send_request(framed(0x0A, framed(0x12, spans)))


def test_a_span_that_ends_within_a_field_does_not_swallow_the_next():
    torn = framed(0x12, span(1).SerializeToString() + b"\x2a\x20")
    scope = torn + framed(0x12, span(2, name="n" * 50).SerializeToString())
    with pytest.raises(BadInputError, match="not an OTLP traces request"):
        Harness().send_request(framed(0x0A, framed(0x12, scope)))
