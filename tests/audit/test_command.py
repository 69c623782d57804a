import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gapline.audit import audit
from gapline.audit.summary import summarise
from tests.support.audit_inputs import CASES, event, write_lines

COMMAND = [Path(sys.executable).with_name("gapline"), "audit"]


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([*COMMAND, *arguments], **options)


@pytest.mark.parametrize(("case", "code"), [("skewed", 0), ("broken", 1)])
def test_a_pipe_gets_json_and_the_exit_code_is_the_verdict(case, code):
    result = run(input=(CASES / f"{case}.jsonl").read_text())
    assert result.returncode == code
    assert json.loads(result.stdout)["inversions"] == audit(CASES / f"{case}.jsonl")["inversions"]


def test_a_terminal_gets_a_summary_while_out_gets_the_json(tmp_path):
    ours, theirs = pty.openpty()
    run(CASES / "skewed.jsonl", "--out", tmp_path / "report.json", stdout=theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert shown.startswith("Sound")
    assert "time is not a sort key here" in shown
    assert json.loads((tmp_path / "report.json").read_text())["events"] == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-"], "nothing to audit"),
        (["no-such-file"], "cannot read no-such-file"),
        ([CASES / "clean.jsonl", __file__], "cannot use"),
        ([CASES / "clean.jsonl", "--out", "no/such/folder"], "cannot write"),
        (["--trace", "1"], "need --jaeger"),
    ],
)
def test_unusable_input_exits_2_and_names_the_cause(arguments, cause):
    result = run(*arguments, input="")
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize("flag", ["--out", "--canonical"])
def test_the_source_is_never_rewritten(tmp_path, flag):
    source = Path(shutil.copy(CASES / "broken.jsonl", tmp_path))
    (tmp_path / "link").hardlink_to(source)
    with source.open() as file:
        results = [
            run(source, flag, tmp_path / "link"),
            run(tmp_path, flag, source),
            run("-", flag, source, stdin=file),
        ]
    assert [result.returncode for result in results] == [2, 2, 2]
    assert source.read_bytes() == (CASES / "broken.jsonl").read_bytes()


def test_ids_cannot_steer_the_terminal(tmp_path):
    summary = summarise(
        audit(write_lines(tmp_path / "log", [event("span_start", "\x1b[2J\nSound")]))
    )
    assert r"\x1b[2J\nSound" in summary
    assert "\x1b" not in summary


def test_the_report_may_be_kept_in_the_folder_that_it_is_about(tmp_path):
    shutil.copy(CASES / "clean.jsonl", tmp_path)
    for _ in range(2):
        assert run(tmp_path, "--out", tmp_path / "report.json").returncode == 0
        assert json.loads((tmp_path / "report.json").read_text())["events"] == 44
