import json

import pytest
from pydantic import ValidationError

from gapline.conventions.table import ConventionTable, Weight
from gapline.settings.conventions import Convention

TABLE = ConventionTable()
TURN = Weight(model_turn=True, input_tokens=7, output_tokens=2, call_id=None)
CALL = Weight(model_turn=False, input_tokens=None, output_tokens=None, call_id="c1")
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
        TURN._replace(input_tokens=None, output_tokens=None),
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
    ({"codex.usage.total_tokens": 9, **USAGE}, TURN._replace(model_turn=False)),
    ({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"gen_ai.tool.name": "grep", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"traceloop.span.kind": "tool", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"openinference.span.kind": "TOOL", "metadata": '{"lc_tool_call_id": "c1"}'}, CALL),
    ({"gap.kind": "validation", "gen_ai.tool.call.id": "c1"}, CALL),
    ({"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "m", **USAGE}, None),
    ({"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "m", **USAGE}, None),
    (
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "(merged tools)",
            "gen_ai.tool.call.id": "c1",
        },
        None,
    ),
    ({"gap.kind": "publication", "gap.id": "c1"}, None),
    ({"gen_ai.operation.name": ["chat"], "http.route": "/"}, None),
]


@pytest.mark.parametrize(("attributes", "weight"), CASES)
def test_a_span_weighs_what_its_convention_says(attributes, weight):
    assert TABLE.weigh("span", attributes) == weight


@pytest.mark.parametrize(("attributes", "weight"), CASES)
def test_the_declared_keys_are_enough_to_weigh_a_span(attributes, weight):
    declared = {key: value for key, value in attributes.items() if key in TABLE.keys}
    assert TABLE.weigh("span", declared) == weight
    assert weight is None or not TABLE.marker_keys.isdisjoint(declared)


@pytest.mark.parametrize("count", [-1, True, "many", float("nan"), 2**63, "9" * 5000, [7]])
def test_a_token_count_that_is_no_count_is_unknown(count):
    weight = TABLE.weigh(
        "span", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": count}
    )
    assert (weight.model_turn, weight.input_tokens) == (True, None)


def test_an_event_is_known_by_the_name_that_a_log_bridge_gave_it():
    attributes = {"event.name": "codex.tool_result", "call_id": "c1"}
    assert TABLE.call_id("event src/tool_result.rs:54", attributes) == "c1"
    assert TABLE.call_id("retry", {"call_id": "c1"}) is None


def test_a_span_that_only_prepares_a_request_is_no_turn():
    assert (
        TABLE.weigh("OpenAI._prepare_chat_with_tools", {"openinference.span.kind": "LLM"}) is None
    )


def test_a_users_row_comes_before_the_built_in_ones():
    table = ConventionTable(
        [
            Convention(role="ignore", when={"acme.cached": True}),
            Convention(role="model", names="acme.ask", input_tokens="acme.usage#in"),
        ]
    )
    assert table.weigh("span", {"gen_ai.operation.name": "chat", "acme.cached": True}) is None
    assert (
        table.weigh("acme.ask", {"acme.usage": '{"in": 7}', "gen_ai.usage.output_tokens": 2})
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
