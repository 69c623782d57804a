import json

import pytest
from pydantic import ValidationError

from gapline.conventions.table import ConventionTable, Weight
from gapline.settings.conventions import Convention

TABLE = ConventionTable()
TURN = Weight(1, [7], [2])
CALL = Weight(call_ids=["c1"])
NOTHING = Weight()
USAGE = {"gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 2}
OLD_USAGE = {"gen_ai.usage.prompt_tokens": 7, "gen_ai.usage.completion_tokens": "2"}
JSON_USAGE = json.dumps({"input_tokens": 7, "output_tokens": 2})

CASES = [
    ({"gen_ai.operation.name": "chat", **USAGE}, TURN),
    ({"gen_ai.operation.name": "generate_content", **OLD_USAGE}, TURN),
    ({"gen_ai.request.model": "m", **OLD_USAGE}, TURN),
    ({"llm.request.type": "chat", **OLD_USAGE}, TURN),
    ({"langsmith.span.kind": "LLM", **USAGE}, TURN),
    ({"mlflow.spanType": '"CHAT_MODEL"', "mlflow.chat.tokenUsage": JSON_USAGE}, TURN),
    ({"openinference.span.kind": "LLM", "output.value": f'{{"usage": {JSON_USAGE}}}'}, TURN),
    (
        {"openinference.span.kind": "LLM", "output.value": '{"usage": {"input_tokens": 7'},
        TURN._replace(input_tokens=[], output_tokens=[]),
    ),
    (
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.usage_details": JSON_USAGE,
        },
        TURN,
    ),
    (
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.usage.promptTokens": 7,
            "ai.usage.completionTokens": 2,
        },
        TURN,
    ),
    ({"codex.usage.total_tokens": 9, **USAGE}, TURN._replace(model_turns=0)),
    ({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"gen_ai.tool.name": "grep", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"traceloop.span.kind": "tool", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"openinference.span.kind": "TOOL", "metadata": '{"lc_tool_call_id": "c1"}'}, CALL),
    ({"gap.kind": "validation", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "m", **USAGE}, NOTHING),
    ({"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "m", **USAGE}, NOTHING),
    (
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "(merged tools)",
            "gen_ai.tool.call.id": "c1",
        },
        NOTHING,
    ),
    ({"gap.kind": "publication", "gap.id": "c1"}, NOTHING),
    ({"gen_ai.operation.name": ["chat"], "http.route": "/"}, NOTHING),
]


def weigh(name, attributes, table=TABLE):
    return table.weigh(name, {key: [value] for key, value in attributes.items()})


def test_each_of_several_spans_takes_the_first_count_that_it_has():
    columns = {
        "gen_ai.operation.name": ["chat"] * 3,
        "gen_ai.usage.input_tokens": [1, "many", None],
        "gen_ai.usage.prompt_tokens": [10, 20, None],
    }
    assert TABLE.weigh("span", columns, spans=3) == Weight(3, [1, 20], [])


@pytest.mark.parametrize(("attributes", "weight"), CASES)
def test_a_span_weighs_what_its_convention_says(attributes, weight):
    assert weigh("span", attributes) == weight


@pytest.mark.parametrize(("attributes", "weight"), CASES)
def test_the_declared_keys_are_enough_to_weigh_a_span(attributes, weight):
    declared = {key: value for key, value in attributes.items() if key in TABLE.keys}
    assert weigh("span", declared) == weight
    assert weight == NOTHING or not TABLE.marker_keys.isdisjoint(declared)


@pytest.mark.parametrize("count", [-1, True, "many", float("nan"), 2**63, "9" * 5000, [7]])
def test_a_token_count_that_is_no_count_is_unknown(count):
    weight = weigh("span", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": count})
    assert (weight.model_turns, weight.input_tokens) == (1, [])


def test_an_event_is_known_by_the_name_that_a_log_bridge_gave_it():
    attributes = {"event.name": "codex.tool_result", "call_id": "c1"}
    assert TABLE.call_id("event src/tool_result.rs:54", attributes) == "c1"
    assert TABLE.call_id("retry", {"call_id": "c1"}) is None


def test_a_span_that_only_prepares_a_request_is_no_turn():
    assert weigh("OpenAI._prepare_chat_with_tools", {"openinference.span.kind": "LLM"}) == NOTHING


def test_a_users_row_comes_before_the_built_in_ones():
    table = ConventionTable(
        [
            Convention(role="ignore", when={"acme.cached": True}),
            Convention(role="model", names="acme.ask", input_tokens="acme.usage#in"),
        ]
    )
    assert weigh("span", {"gen_ai.operation.name": "chat", "acme.cached": True}, table) == NOTHING
    assert (
        weigh("acme.ask", {"acme.usage": '{"in": 7}', "gen_ai.usage.output_tokens": 2}, table)
        == TURN
    )
    assert {"acme.cached", "acme.usage"} <= table.keys
    assert "acme.ask" in table.marker_names


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ({"role": "result"}, "needs `names` or `when`"),
        ({"role": "model", "names": "acme.*"}, "list the exact names"),
        ({"role": "tool", "id": "acme.*.id"}, "write the exact key"),
        ({"role": "tool", "error_when": {"code": "("}}, "no regular expression"),
    ],
)
def test_a_row_that_cannot_work_is_refused(row, advice):
    with pytest.raises(ValidationError, match=advice):
        Convention(**row)
