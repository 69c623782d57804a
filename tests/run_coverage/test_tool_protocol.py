import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gapline.audit.coverage.event_log import LISTED_CALLS
from tests.support.agent_runs import (
    conversation,
    coverage_of,
    messages,
    root,
    tool,
    turn,
    write_run,
)
from tests.support.audit_inputs import event, receipt, span_id, write_lines
from tests.support.traces import CHUNK


def protocol(folder, spans, **budget):
    return coverage_of(write_run(folder, [*spans, root()], **budget))["tool_protocol"]


def pairs(answer):
    return [
        (call["id"], call["span_id"] and int(call["span_id"], 16), call["join"])
        for call in answer["calls"]
    ]


def test_calls_are_joined_by_id_in_whatever_order_they_ran(tmp_path):
    answer = protocol(tmp_path, [turn(1, ("a", "grep"), ("b", "grep")), tool(2, "b"), tool(3, "a")])
    assert pairs(answer) == [("a", 3, "call_id"), ("b", 2, "call_id")]
    assert answer["status"] == "evidenced"
    assert answer["stages"]["validation"] == {"unknown": 2}


def test_without_ids_one_pending_call_at_a_time_is_joined_by_name_and_position(tmp_path):
    answer = protocol(
        tmp_path, [turn(1, ("a", "grep")), turn(3, ("b", "grep")), tool(2, None), tool(4, None)]
    )
    assert pairs(answer) == [("a", 2, "name_and_position"), ("b", 4, "name_and_position")]


@pytest.mark.parametrize(
    "spans",
    [
        [turn(1, ("a", "grep"), ("b", "grep")), tool(2, None), tool(3, None)],
        [turn(1, ("a", "grep")), turn(2, ("b", "grep")), tool(3, None)],
        [turn(1, ("a", "grep")), turn(2, ("b", "grep")), tool(3, None), tool(4, None)],
        [
            turn(1, ("a", "grep")),
            turn(2, attributes={"gen_ai.output.messages": None}),
            tool(3, None),
        ],
    ],
    ids=["twice in a turn", "one of two ran", "both were pending", "after an unread turn"],
)
def test_an_ambiguous_position_joins_nothing_and_accuses_nothing(tmp_path, spans):
    answer = protocol(tmp_path, spans)
    assert {call["join"] for call in answer["calls"]} == {"ambiguous"}
    assert not any("missing" in cells for cells in answer["stages"].values())
    assert answer["status"] == "partial"


def id_less_run(executed, with_history):
    """Fragments make the first loss come early, long before any span is omitted."""
    spans, history = [], []
    for n, ran in enumerate(executed, 1):
        prompt = {"gen_ai.input.messages": messages(*history)} if with_history else {}
        spans.append(turn(2 * n, (str(n), "grep"), attributes=prompt, events=[CHUNK] * 2))
        spans += [tool(2 * n + 1, None)] * ran
        history.append({"type": "tool_call", "id": str(n), "name": "grep"})
    return spans


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), min_size=2, max_size=12), st.booleans(), st.integers(6, 30))
def test_a_join_by_position_is_never_wrong_whatever_was_skipped_or_omitted(
    tmp_path_factory, executed, with_history, events
):
    budget = {"events": events, "fragments": 1, "reserve": 3}
    answer = protocol(
        tmp_path_factory.mktemp("run"), id_less_run(executed, with_history), budget=budget
    )
    for call_id, number, join in pairs(answer):
        assert join != "name_and_position" or number == 2 * int(call_id) + 1


def test_position_holds_past_a_loss_for_as_long_as_the_prompts_show_no_turn_missing(tmp_path):
    budget = {"events": 24, "fragments": 1, "reserve": 3}
    answer = protocol(tmp_path, id_less_run([True] * 20, with_history=True), budget=budget)
    joined = [call_id for call_id, _, join in pairs(answer) if join == "name_and_position"]
    assert joined[:8] == list("12345678")
    assert "20" not in joined


def test_different_ids_are_different_calls(tmp_path):
    answer = protocol(tmp_path, [turn(1, ("a", "grep")), tool(2, "b")])
    assert [call["stages"]["dispatch"] for call in answer["calls"]] == ["missing", "evidenced"]
    assert [call["stages"]["proposal"] for call in answer["calls"]] == ["evidenced", "missing"]


def test_an_id_that_every_turn_reuses_does_not_merge_their_calls(tmp_path):
    spans = [turn(1, ("0", "grep")), tool(2, "0"), turn(3, ("0", "grep")), tool(4, "0")]
    assert pairs(protocol(tmp_path, spans)) == [
        ("0", 2, "name_and_position"),
        ("0", 4, "name_and_position"),
    ]


def test_a_call_that_a_receipt_names_is_omitted_by_the_budget(tmp_path):
    answer = protocol(tmp_path, conversation(20), budget={"events": 12, "reserve": 3})
    omitted = [call for call in answer["calls"] if call["omitted_by_budget"]]
    assert answer["known_calls"] == 20
    assert answer["stages"]["dispatch"] == {
        "evidenced": 20 - len(omitted),
        "omitted_by_budget": len(omitted),
    }
    assert omitted
    assert not any("missing" in cells for cells in answer["stages"].values())


def test_history_from_an_earlier_run_names_no_call_of_this_one(tmp_path):
    history = messages(
        {"type": "tool_call", "id": "old", "name": "grep"},
        {"type": "tool_call_response", "id": "old", "response": "x"},
    )
    answer = protocol(tmp_path, [turn(1, attributes={"gen_ai.input.messages": history})])
    assert (answer["status"], answer["known_calls"]) == ("unknown", 0)


def test_a_tool_span_inside_its_own_is_one_execution_and_a_retry_is_two(tmp_path):
    nested = [
        turn(1, ("a", "grep")),
        tool(2, None, parent=3, error=True),
        tool(3, "a"),
        tool(4, "a"),
        root(),
    ]
    coverage = coverage_of(write_run(tmp_path, nested))
    assert (
        coverage["tools_executed"],
        coverage["tool_errors"],
        coverage["tool_protocol"]["known_calls"],
    ) == (2, 1, 1)


def test_an_application_can_mark_all_five_stages(tmp_path):
    def marks(call_id, *stages):
        return [("mark", {"gap.kind": stage, "gen_ai.tool.call.id": call_id}) for stage in stages]

    events = marks("a", "fragment", "fragment", "proposal", "validation", "dispatch", "result")
    events += marks("b", "fragment", "proposal", "dispatch")
    coverage = coverage_of(write_run(tmp_path, [root(events=events)]))
    whole, lacking = coverage["tool_protocol"]["calls"]
    assert set(whole["stages"].values()) == {"evidenced"}
    assert [stage for stage, cell in lacking["stages"].items() if cell == "missing"] == [
        "validation",
        "result",
    ]
    assert (coverage["tool_calls_proposed"], coverage["tools_executed"]) == (2, 2)


def logged_call(number, **result):
    return [
        event("tool_call", span_id(number), tool="grep"),
        event("tool_result", span_id(number), **result),
    ]


def test_an_event_logs_unanswered_call_is_missing_unless_a_receipt_may_cover_it(tmp_path):
    lines = [*logged_call(1, ok=False), event("tool_call", span_id(2))]
    plain = coverage_of(write_lines(tmp_path / "plain.jsonl", lines))
    assert plain["tool_protocol"]["stages"]["result"] == {"evidenced": 1, "missing": 1}
    assert (plain["tools_executed"], plain["tool_errors"], plain["model_turns"]) == (2, 1, None)
    gapped = coverage_of(write_lines(tmp_path / "gap.jsonl", [*lines, receipt(runId=None)]))
    assert gapped["tool_protocol"]["stages"]["result"] == {"evidenced": 1, "unknown": 1}


def test_results_that_do_not_say_how_they_ended_leave_errors_unknown(tmp_path):
    coverage = coverage_of(write_lines(tmp_path / "log.jsonl", logged_call(1)))
    assert (coverage["tools_executed"], coverage["tool_errors"]) == (1, None)


def test_a_long_event_log_counts_every_call_and_lists_every_unanswered_one(tmp_path):
    total = LISTED_CALLS + 50
    lines = [line for n in range(total) for line in logged_call(n, ok=n % 10 != 0)]
    coverage = coverage_of(
        write_lines(tmp_path / "log.jsonl", [*lines, event("tool_call", "last")])
    )
    answer = coverage["tool_protocol"]
    assert (coverage["tools_executed"], coverage["tool_errors"]) == (total + 1, total // 10)
    assert answer["stages"]["result"] == {"evidenced": total, "missing": 1}
    assert (answer["calls_not_listed"], answer["calls"][-1]["span_id"]) == (50, "last")
