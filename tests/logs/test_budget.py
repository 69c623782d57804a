"""The budget's rules, for log records."""

import random

import pytest

from gapline.budget.core import LIVE
from gapline.errors import BadInputError, SettingsError
from gapline.otlp.signals import Signal
from gapline.settings.load import load_settings
from gapline.settings.model import PolicySettings
from gapline.wire.readers import Readers
from gapline.wire.render import render
from tests.support import logs, traces
from tests.support.logs import (
    CLAUDE,
    SESSION,
    Harness,
    assert_accounted,
    codex,
    delta,
    numbers,
    receipts,
    record,
    result,
    session,
    turn,
)
from tests.support.promises import total
from tests.support.traces import attributes_of, in_batches, ordinals


def through(records, origin=None, **settings):
    harness = Harness(**settings)
    harness.send(records, **origin or {})
    return harness.finish()


def test_by_default_only_fragments_are_limited_and_all_else_leaves_at_once():
    sent, harness = session(400, deltas=2), Harness()
    at_once = harness.send(sent)
    left = harness.finish()
    assert len(at_once) == 1200 + 256 == len(left) - 1
    assert_accounted(sent, left)
    [note] = receipts(left)
    assert (note["signal"], note["omittedFragmentEvents"], note["omittedOtherEvents"]) == (
        "logs",
        544,
        0,
    )
    assert "budget of 256 stream fragments" in note["summary"]


def test_the_query_that_finds_a_runs_records_finds_its_receipt():
    *_, receipt = through([delta(1), turn(2, trace=7), delta(3)], logs={"fragments": 0})
    facts = attributes_of(receipt)
    assert (facts["conversation.id"], facts["gap.run_id"]) == (SESSION, SESSION)
    assert (receipt.trace_id, receipt.event_name) == ((7).to_bytes(16), b"gap_receipt")
    assert receipt.body.string_value.decode() == facts["gap.summary"]
    assert receipt.time_unix_nano == traces.EPOCH + 3


@pytest.mark.parametrize(
    "ordinary",
    [
        record(1, trace=1, body="GET /"),
        record(1, attributes={"session.id": "s", "error.type": "Timeout"}, severity_number=17),
        record(1, "event src/main.rs:12", trace=1, body="from a Rust bridge"),
        record(1, "RequestFinished", trace=1, body="from a .NET bridge"),
        record(1, traces.CHUNK),  # an event, but of no run
    ],
)
def test_an_ordinary_log_passes_untouched_whatever_is_set(ordinary):
    settings = {
        "logs": {"events": 2, "fragments": 0},
        "run": {"attributes": ["session.id"]},
        "rules": {"fragments": [{"scope": "app"}]},
    }
    harness = Harness(**settings)
    assert harness.send([ordinary] * 5) == [ordinary] * 5 == harness.finish()
    assert not len(harness.budget.runs)


@pytest.mark.parametrize(
    ("attributes", "resource", "run"),
    [
        ({"event.name": "codex.x", "conversation.id": "c"}, {}, "c"),
        ({"event.name": "codex.x", "conversation.id": "c", "job": 7}, {}, "7"),
        ({"event.name": "codex.x", "conversation.id": "c"}, {"job": "j"}, "j"),
        ({"event.name": "user_prompt", **CLAUDE}, {}, SESSION),
        ({"event.name": "gemini_cli.config", "session.id": "g"}, {}, "g"),
        ({"event.name": "my.event", "session.id": "s"}, {}, None),
    ],
)
def test_a_record_belongs_to_the_run_that_is_named_or_else_to_its_trace(attributes, resource, run):
    sent = [record(1, attributes=attributes, trace=1)]
    [left] = through(sent, {"resource": resource}, run={"attributes": ["job"]})
    assert (attributes_of(left).get("gap.run_id"), ordinals([left])) == (run, [1])


def test_rules_name_records_as_fragments_or_keep_them():
    rules = {
        "fragments": [{"name": "my.*"}, {"applies_to": "logs", "attribute": "token"}],
        "keep": [{"applies_to": "logs", "attribute": "event.kind", "value": "wanted.delta"}],
    }
    sent = [
        record(1, "my.delta", trace=1),
        record(2, attributes={"token": "a"}, trace=1),
        record(3, "my.delta", trace=1, severity_number=17),
        codex(4, event__kind="wanted.delta"),
        delta(5),
    ]
    assert numbers(through(sent, rules=rules, logs={"fragments": 0})) == [3, 4]
    rules["default_fragments"] = False
    assert numbers(through(sent, rules=rules, logs={"fragments": 0})) == [3, 4, 5]


def test_a_rule_for_logs_leaves_spans_alone():
    rules = {"fragments": [{"applies_to": "logs", "name": "step"}]}
    harness = traces.Harness(rules=rules, budget={"fragments": 0})
    harness.send(traces.steps(2, 3, events=["step"]))
    assert traces.count_events(harness.finish()) == 6


def test_an_exempt_service_is_exempt_for_records_too():
    sent, budget = session(2, deltas=200), {"overrides": [{"service": "agent", "exempt": True}]}
    assert through(sent, budget=budget) == sent


def test_with_a_limit_on_events_steps_and_errors_outrank_detail_and_the_ending_stays():
    sent = [codex(n, "codex.poll") for n in range(1, 301)]
    sent[100], sent[120], sent[140] = turn(101), result(121), result(141, success="false")
    left = through(sent, logs={"events": 32})
    assert_accounted(sent, left)
    assert len(left) == 32
    assert {101, 121, 141, 300} <= {*numbers(left)}
    assert (receipts(left)[0]["omittedSteps"], receipts(left)[0]["limit"]) == (0, 32)


def test_receipts_count_the_turns_tokens_calls_and_failures_that_records_lost():
    sent = [make for n in range(1, 200, 2) for make in (turn(n), result(n + 1, success="false"))]
    left = through(sent, logs={"events": 20})
    [note] = receipts(left)
    kept = [attributes_of(each) for each in logs.own(left)]
    turns = 100 - sum("input_token_count" in each for each in kept)
    calls = 100 - sum("call_id" in each for each in kept)
    assert (note["omittedModelTurns"], note["omittedInputTokens"]) == (turns, 100 * turns)
    assert note["omittedErrors"] == len(note["omittedCallIds"]) == calls < turns


def test_held_records_leave_when_they_are_due_and_a_silent_session_settles():
    harness = Harness(logs={"events": 64}, run={"max_delay": 10, "idle_timeout": 100})
    assert len(harness.send([codex(n, "codex.poll") for n in range(20)])) == 8
    assert len(harness.wait(11)) == 12
    harness.send([codex(n, "codex.poll") for n in range(20, 200)])
    harness.wait(100)
    assert (numbers(harness.left)[-1], receipts(harness.left)[-1]["trigger"]) == (199, "idle")


def test_spans_and_records_of_one_trace_have_a_budget_each_and_keep_their_routes():
    policy = {"budget": {"events": 4, "reserve": 0}, "logs": {"events": 6}}
    harness, readers = traces.Harness(**policy), Readers(PolicySettings.model_validate(policy))
    events = logs.request([record(n, "my.event", trace=1) for n in range(9)])
    left = harness.budget.admit(readers.spans.read(traces.request(traces.steps(2, 9)), "a"), 0)
    left += harness.budget.admit(readers.of(Signal.LOGS).read(events, "b"), 0)
    left += harness.budget.shut_down(0)
    sent = [(each.signal, each.route, each.items) for each in render(left, 1 << 20)]
    assert sent == [("traces", "a", 3), ("logs", "b", 5), ("traces", "a", 1), ("logs", "b", 1)]


def test_requests_that_log_an_event_do_not_crowd_out_live_runs():
    harness = Harness(run={"max_runs": 10})
    harness.send(session(1, deltas=300))
    harness.send([record(n, "page.view", trace=n) for n in range(1, 100)])
    assert (harness.budget.runs.count(LIVE), harness.budget.evictions) == (1, 0)


def test_an_endless_session_is_remembered_in_constant_room():
    harness = Harness()
    harness.send([turn(n) for n in range(3000)])
    harness.restart()
    assert sum(map(len, harness._pages)) < 2000


def test_a_failed_export_is_receipted_with_the_runs_key_even_after_it_was_forgotten():
    left = Harness().send([turn(1), record(2, body="ordinary"), result(3)])
    [receipt] = Harness().fail(left)
    [note] = receipts([receipt])
    assert (note["reason"], note["omittedEvents"], note["omittedModelTurns"]) == (
        "export_failed",
        2,
        1,
    )
    assert attributes_of(receipt)["conversation.id"] == SESSION
    assert not Harness().fail([receipt])


def test_a_second_stage_omits_nothing_more_and_numbers_anew():
    sent = session(30)
    first = through(sent, logs={"events": 100})
    second = through(first, logs={"events": 100})
    assert (numbers(second), receipts(second)) == (numbers(first), receipts(first))
    assert [attributes_of(each)["gap.upstream_ordinal"] for each in second] == ordinals(first)
    assert all(len(attributes_of(each)) == len(each.attributes) for each in second)


@pytest.mark.parametrize("seed", range(25))
def test_any_traffic_adds_up_and_a_restart_changes_no_byte(seed):
    dice = random.Random(seed)
    makers = [delta, delta, delta, turn, result, codex, lambda n: record(n, body="ordinary")]
    sent = [dice.choice(makers)(n) for n in range(dice.randint(1, 400))]
    limits = {"events": dice.choice([None, 8, 40]), "fragments": dice.choice([0, 5, "off"])}
    steady, restarted = (Harness(logs=limits, run={"max_delay": 30}) for _ in range(2))
    for batch in in_batches(sent, dice.randint(5, 60)):
        pause = dice.choice([0, 0, 40, 400])
        for harness in (steady, restarted):
            harness.send(batch)
            harness.wait(pause)
        restarted.restart()
    left = steady.finish()
    assert restarted.finish() == left
    assert_accounted(sent, left)
    turns = [sum("model" in attributes_of(r) for r in each) for each in (sent, left)]
    notes = [note for note in receipts(left) if "omittedModelTurns" in note]
    assert turns[1] + total(notes, "omittedModelTurns") == turns[0]


def test_damaged_bytes_are_refused_or_read_and_never_raise_anything_else():
    dice, whole = random.Random(1), logs.request([*session(1, 2), *logs.conversation(2)])
    harness, refused = Harness(budget={"history": "once"}), 0
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[dice.randrange(len(whole))] = dice.randrange(256)
        try:
            harness._render(harness.budget.admit(harness._read(bytes(damaged)), 0))
        except BadInputError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize("text", ["off", "OFF", "false"])
def test_off_is_read_however_it_is_spelled(tmp_path, text):
    (tmp_path / "s.yaml").write_text(f"logs:\n  fragments: {text}\n")
    assert not load_settings(tmp_path / "s.yaml").logs.is_on


@pytest.mark.parametrize(
    ("text", "words"),
    [("{fragments: -1}", "from 0 up, or off"), ("{fragments: 9, events: 8}", "8 or less")],
)
def test_a_mistake_names_its_fix(tmp_path, text, words):
    (tmp_path / "s.yaml").write_text(f"logs: {text}\n")
    with pytest.raises(SettingsError, match=words):
        load_settings(tmp_path / "s.yaml")
