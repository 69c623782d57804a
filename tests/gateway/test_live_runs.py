"""A run that is stuck shows while it runs: in the metrics, in /runs and on the front page."""

import re
from pathlib import Path

import urllib3
import yaml

from tests.support.backend import Reply, always
from tests.support.gateways import export_to, from_tenant, tenant, token_of, whole_run
from tests.support.pages import MARKUP, Page
from tests.support.promises import random_run, total
from tests.support.server import wait_until
from tests.support.traces import CHUNK, TOOL, TURN, count_events, receipts, request, span, steps

ROOT = Path(__file__).parents[2]
BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
OMITTED = "gapline_processor_omitted_events_total"
USED = TURN | {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7}


def test_a_retry_loop_shows_before_any_receipt(serve, back_end):
    to = back_end()
    server = serve(export=export_to(to), budget={"events": 20, "reserve": 8})
    retries = steps(7, 200, name="execute_tool fetch", attributes=TOOL, error=True)
    server.send(request([span(2, 1, trace=2)], service="calm"))
    server.send(request([*steps(2, 5, name="chat", attributes=USED), *retries], service="stuck"))
    server.send(request(whole_run(3)))

    view = server.admin("/runs").json()
    stuck, calm = view["runs"]
    assert view["live_runs"] == 2
    assert stuck.pop("age_seconds") >= stuck.pop("idle_seconds") >= 0
    left, held = stuck.pop("events_left"), stuck.pop("events_held")
    assert left > 0 < held <= 19 - left
    assert stuck == {
        "tenant": None,
        "signal": "traces",
        "id": f"{1:032x}",
        "service": "stuck",
        "events_arrived": 205,
        "events_omitted": 205 - left - held,
        "turns": 5,
        "input_tokens": 500,
        "output_tokens": 35,
        "errors": 200,
        "repeating": "execute_tool fetch",
    }
    assert (calm["turns"], calm["input_tokens"], calm["events_omitted"]) == (None, None, 0)
    assert calm["repeating"] is None
    assert server.metric(OMITTED, service="stuck") == stuck["events_omitted"]
    assert server.metric("gapline_processor_busiest_run_events", service="stuck") == 205
    assert server.metric("gapline_processor_receipts_total") == 0
    assert [run["service"] for run in server.admin("/runs?limit=1").json()["runs"]] == ["stuck"]
    assert {server.admin(f"/runs?limit={bad}").status for bad in ("0", "1001", "all")} == {400}


def test_a_run_shows_the_same_after_a_restart_has_left_it_packed(serve, back_end):
    server = serve(export=export_to(back_end()))
    server.send(request(steps(2, 5, name="chat", attributes=USED), service="stuck"))
    [before] = server.admin("/runs").json()["runs"]
    server.stop()
    server.start()
    [after] = server.admin("/runs").json()["runs"]
    assert (before["repeating"], before["input_tokens"]) == ("chat", 500)
    ages = dict.fromkeys(["age_seconds", "idle_seconds"])
    assert after | ages == before | ages


def test_the_view_the_counter_and_the_receipts_agree(serve, back_end):
    to = back_end()
    server = serve(export=export_to(to), budget={"events": 40, "fragments": 10})
    runs = [[s for s in random_run(seed, seed, 200) if s.parent_span_id] for seed in range(1, 13)]
    for run in runs:
        server.send(request(run))
    listed = server.admin("/runs").json()["runs"]
    sizes = sorted(filter(None, map(count_events, runs)), reverse=True)
    assert [run["events_arrived"] for run in listed] == sizes
    assert server.metric(OMITTED) == sum(run["events_omitted"] for run in listed) > 0

    for trace in range(1, 13):
        server.send(request(whole_run(trace)))
    omitted = server.metric(OMITTED)
    server.stop()
    assert total(receipts(to.spans()), "omittedEvents") == omitted


def test_the_service_label_is_bounded(serve):
    server = serve(budget={"events": 2, "fragments": 0})
    chunks = (
        request([span(2, 1, trace=n, events=[CHUNK])], service=f"s{n}") for n in range(1, 151)
    )
    server.send(b"".join(chunks))
    services = re.findall(r'service="(.*?)"', server.admin("/metrics").data.decode())
    assert len(set(services)) == 101
    assert (server.metric(OMITTED), server.metric(OMITTED, service="(other)")) == (150, 50)


def test_a_token_shows_its_own_tenant_and_the_admins_shows_all(serve):
    server = serve(
        receivers={"admin_token": token_of("admin"), "token": token_of("default")},
        tenants={name: tenant(name) for name in "ab"},
    )
    for name in ("a", "b", "default"):
        server.send(request(steps(2, 3), service=f"of-{name}"), headers=from_tenant(name))

    def services(headers):
        listed = {run["service"] for run in server.admin("/runs", headers).json()["runs"]}
        page = server.admin("/", BROWSER | headers).data.decode()
        assert set(re.findall(r"<bdi>(of-\w+)", page)) == listed
        return listed

    assert services(from_tenant("a")) == {"of-a"}
    assert services(from_tenant("default")) == {"of-default"}
    assert services(urllib3.make_headers(basic_auth=f"me:{token_of('b')}")) == {"of-b"}
    assert services(from_tenant("admin")) == {"of-a", "of-b", "of-default"}
    for headers in ({}, from_tenant("c"), {"Authorization": "Basic \xff"}):
        assert server.admin("/runs", headers).status == 401
        assert server.admin("/", BROWSER | headers).headers["WWW-Authenticate"].startswith("Basic")
    assert server.admin("/").json() == {"status": "Server available"}
    assert server.post(b"", headers=from_tenant("admin")).status == 401


def test_the_page_shows_no_content_and_treats_names_as_text(serve, back_end):
    to = back_end()
    to.rule = always(Reply(400, message="cannot store 'my prompt'"))
    server = serve(
        export=export_to(to), run={"attributes": ["session.id"]}, receivers={"token": token_of("a")}
    )
    attributes = TURN | {"session.id": MARKUP, "gen_ai.input.messages": "my prompt"}
    spans = steps(2, 5, name=f"{MARKUP}\u202e", attributes=attributes)
    server.send(request(spans, service=MARKUP), headers=from_tenant("a"))
    wait_until(lambda: server.metric("gapline_backlog_size_items"))

    assert server.admin("/runs").status == 401
    view, html = (server.admin(path, BROWSER | from_tenant("a")) for path in ("/runs", "/"))
    assert b"my prompt" not in view.data + html.data
    [state] = view.json()["tenants"]
    assert (state["back_end"], state["waiting_spans"]) == ("refusing", 5)
    page = Page(html.data.decode())
    assert page.headline == "1 live run"
    assert page.tags.isdisjoint({"b", "img", "script"})
    assert (page.texts.count(MARKUP), page.texts.count(f"{MARKUP}\\u202e")) == (2, 1)
    assert ("http-equiv", "refresh") in page.attributes
    assert b'"refresh"' not in server.admin("/?paused", BROWSER | from_tenant("a")).data


def test_every_alert_is_documented_and_reads_metrics_that_exist(serve):
    [group] = yaml.safe_load((ROOT / "config/prometheus/alerts.yaml").read_text())["groups"]
    documented = re.findall(r"\| `(Gapline\w+)`", (ROOT / "docs/operations.md").read_text())
    assert [rule["alert"] for rule in group["rules"]] == documented
    served = serve(archive={"to": "archive"}).admin("/metrics").data.decode()
    used = {name for rule in group["rules"] for name in re.findall(r"gapline_\w+", rule["expr"])}
    assert used <= set(re.findall(r"# TYPE (\w+)", served))
