import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from gapline.audit import audit
from tests.support.agent_runs import (
    ROOT,
    RUN_ID,
    conversation,
    messages,
    root,
    text,
    tool,
    turn,
    write_run,
)
from tests.support.audit_inputs import CASES, event, receipt, write_lines
from tests.support.traces import span

MARKUP = "</style></title>\"'><img src=x><b id=injected>"
SMALL_BUDGET = {"events": 12, "reserve": 3}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self.texts = html, set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())

    @property
    def headline(self):
        return re.search(r"<h1>(.*?)</h1>", self.html, re.DOTALL)[1].strip()

    @property
    def tree(self):
        """Each row's name and marks, or `gap`."""
        rows = re.findall(r'<div class="(row|gap) (.*)', self.html)
        return [
            " ".join(re.findall(r">([^<]*)</(?:bdi|em)>", row)) if kind == "row" else kind
            for kind, row in rows
        ]


def page_of(path, folder=None, **options):
    html = (folder or path.parent) / "report.html"
    audit(path, html=html, **options)
    return Page(html.read_text())


def named(number, parent=ROOT, **options):
    return span(number, parent, name=f"s{number}", **options)


def marked_up_run(folder):
    spans = [
        turn(1, (MARKUP, MARKUP), attributes={"gen_ai.input.messages": messages(text(MARKUP))}),
        tool(2, MARKUP, MARKUP, attributes={"gen_ai.tool.call.result": MARKUP}),
        *(span(n, ROOT, name=MARKUP) for n in range(3, 30)),
        root(events=[("sent", {"gap.kind": "artifact", "gap.id": MARKUP, "gap.digest": MARKUP})]),
    ]
    owned = [
        {"run_id": run_id, "kind": "action", "id": MARKUP + "2"} for run_id in (RUN_ID, MARKUP)
    ]
    records = write_lines(folder / "records.jsonl", owned)
    return page_of(
        write_run(folder, spans, budget=SMALL_BUDGET), records=records, show_content=True
    )


def test_the_headline_says_what_is_missing_and_why(tmp_path):
    page = page_of(write_run(tmp_path, [*conversation(20), root()], budget=SMALL_BUDGET))
    assert page.headline == "30 events omitted by the budget"
    assert "15 model turns and parts of 15 tool calls" in page.html


def test_a_run_with_no_known_loss_is_not_called_complete(tmp_path):
    page = page_of(write_run(tmp_path, [*conversation(2), root()]))
    assert page.headline == "No loss is on record"
    assert "complete" not in page.html


def test_a_gap_is_drawn_between_the_spans_that_it_fell_between(tmp_path):
    spans = [*map(named, range(1, 21)), root()]
    tree = page_of(write_run(tmp_path, spans, budget={"events": 8, "reserve": 3})).tree
    gap = tree.index("gap")
    assert tree[:gap] == ["agent", *(f"s{n}" for n in range(1, gap))]
    assert tree[gap + 1 :] == [f"s{n}" for n in range(15 + gap - 1, 21)]


def test_an_event_logs_receipt_is_drawn_at_its_line(tmp_path):
    lines = [event("note", "a"), receipt(runId=None), event("note", "b")]
    assert page_of(write_lines(tmp_path / "log.jsonl", lines)).tree == ["a", "gap", "b"]


def test_stand_ins_errors_and_clock_contradictions_are_marked(tmp_path):
    late = named(3, end_time_unix_nano=span(50).end_time_unix_nano)
    spans = [
        named(1, error=True),
        named(2),
        late,
        named(4),
        named(5),
        named(6, attributes={"gap.stand_in": True}),
        root(),
    ]
    tree = page_of(write_run(tmp_path, spans)).tree
    assert tree == ["agent", "s1 error", "s2", "s3 clock", "s4", "s5", "s6 stand-in"]


def test_cycles_and_deep_chains_are_drawn_once(tmp_path):
    spans = [named(1, 2), named(2, 1), *(named(n, n + 1) for n in range(3, 3000))]
    assert len(page_of(write_run(tmp_path, spans)).tree) == len(spans)


def test_a_damaged_event_log_gets_a_page(tmp_path):
    page = page_of(CASES / "broken.jsonl", tmp_path)
    assert page.headline == "Part of the source could not be read"
    assert "5 tool calls without a result." in page.texts


def test_runs_that_lack_something_come_first(tmp_path):
    page = page_of(write_run(tmp_path, [named(1), root(), named(1, trace=2)]))
    assert page.headline == "Something is missing from 1 of 2 runs"
    assert page.html.index("The end of the run is missing") < page.html.index("No loss on record")


def test_content_is_shown_only_when_asked_for(tmp_path):
    path = write_run(tmp_path, [*conversation(1), root()])
    assert "SECRET" not in page_of(path).html
    shown = page_of(path, show_content=True).html
    assert all(f"SECRET {what}" in shown for what in ("prompt", "reply", "result"))


def test_trace_text_stays_text_and_the_page_loads_nothing(tmp_path):
    page = marked_up_run(tmp_path)
    assert MARKUP in page.texts
    assert page.tags.isdisjoint({"b", "img", "script", "link", "iframe"})
    assert not [
        name
        for name, value in page.attributes
        if name in ("src", "style", "href") and value[0] != "#"
    ]
    assert "default-src 'none'" in page.html


def in_chromium(folder, *arguments):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--enable-logging=stderr",
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    url = (folder / "report.html").as_uri()
    return subprocess.run(
        [chromium, *flags, *arguments, url], capture_output=True, text=True, timeout=120, check=True
    )


@pytest.mark.interop
def test_chromium_accepts_the_style_and_makes_no_element_of_trace_text(tmp_path):
    page = marked_up_run(tmp_path)
    shown = in_chromium(tmp_path, "--dump-dom")
    assert Page(shown.stdout).tags.isdisjoint({"b", "img"})
    assert "CONSOLE" not in shown.stderr
    # The same check does notice a style that the policy forbids.
    (tmp_path / "report.html").write_text(page.html.replace("<style>", "<style> "))
    assert "Content Security Policy" in in_chromium(tmp_path, "--dump-dom").stderr


@pytest.mark.interop
def test_chromium_opens_twenty_thousand_spans_with_most_of_them_folded(tmp_path):
    page_of(write_run(tmp_path, [*conversation(10_000), root()]))
    picture = tmp_path / "page.png"
    dom = in_chromium(tmp_path, "--dump-dom", f"--screenshot={picture}").stdout
    unfolded = re.sub(r'<details class="fold">.*?</details>', "", dom, flags=re.DOTALL)
    assert len(Page(dom).tree) == 20_001
    assert len(Page(unfolded).tree) < 50
    assert picture.read_bytes().startswith(b"\x89PNG")
