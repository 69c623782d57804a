"""tests/data/state-v1 was written by `write_sample`. Every later release must open it as it is."""

import json
import shutil
from pathlib import Path

from tests.support.spooling import Spool
from tests.support.traces import numbers, ordinals, receipts, span, steps

SAMPLE = Path(__file__).parents[1] / "data" / "state-v1"
SETTINGS = {"budget": {"events": 8, "reserve": 3}, "receipts": "receipts.jsonl"}


def write_sample(folder):
    """Three spans in an outbox file, four held, a tally, and two requests in the journal."""
    spool = Spool(folder, **SETTINGS).open()
    spool.send(steps(2, 12))
    spool.checkpoint()
    spool.send([span(14, 1)])
    spool.send([span(50, trace=2)])
    spool.crash()
    return folder


def assert_opens_whole(folder):
    with Spool(folder, **SETTINGS) as spool:
        spool.send(steps(2, 12))  # known as a resend
        spool.send([span(1)])
        left = spool.finish()
        assert not spool.pipeline.damage_found
        assert json.loads(spool.take("receipts"))["omittedEvents"] == 7
    assert numbers(left) == [2, 3, 4, 50, 12, 13, 14, 1]
    assert ordinals(left) == [1, 2, 3, 1, 4, 5, 6, 7, 8]
    assert [note["omittedNames"] for note in receipts(left)] == [{"step": 7}]


def test_a_directory_of_format_version_1_opens_whole(tmp_path):
    assert_opens_whole(shutil.copytree(SAMPLE, tmp_path / "state"))


def test_so_does_the_same_directory_written_today(tmp_path):
    assert_opens_whole(write_sample(tmp_path / "state"))
