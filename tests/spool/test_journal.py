"""A busy journal writes over the last epoch's entries."""

import pytest

from gapline.service.durable import DurableStage
from gapline.spool.journal import REUSE_SECONDS, WORTH_REUSING_BYTES, Damage, Entry, Journal, Kind
from tests.support.spooling import Spool
from tests.support.traces import span

FIRST, SECOND = (Entry.of(Kind.TRACES, 1, word * 1000) for word in (b"first", b"second"))


@pytest.fixture
def path(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.append(Entry.of(Kind.TRACES, 0, b"o" * WORTH_REUSING_BYTES))
    journal.restart(epoch=2, now=0)
    journal.append(FIRST)
    journal.append(SECOND)
    journal.close()
    assert (tmp_path / "journal").stat().st_size > WORTH_REUSING_BYTES
    return tmp_path / "journal"


def replayed(path):
    journal = Journal(path)
    entries = list(journal.replay(epoch=2))
    journal.close()
    return entries


def test_what_is_left_of_the_last_epoch_is_neither_replayed_nor_damage(path):
    assert replayed(path) == [FIRST, SECOND]
    assert b"oooo" not in path.read_bytes()


def test_a_write_torn_over_old_entries_is_not_damage(path):
    content = path.read_bytes()
    torn_at = content.index(b"second") + 100
    path.write_bytes(content[:torn_at].ljust(len(content), b"o"))
    assert replayed(path) == [FIRST]


def test_a_finished_last_entry_that_changed_is_damage(path):
    path.write_bytes(path.read_bytes().replace(b"second", b"secund", 1))
    assert replayed(path) == [FIRST, Damage(len(SECOND.body))]


def test_what_is_left_serves_the_next_burst_and_then_goes(tmp_path, monkeypatch):
    with Spool(tmp_path / "state") as spool:
        journal = spool.folder / "journal"
        spool.send([span(1, attributes={"text": "x" * WORTH_REUSING_BYTES})])
        spool.pipeline.tick()
        spool.send([span(2)])
        for _ in range(3):
            spool.pipeline.tick()
        assert (spool.pipeline.journal_bytes, journal.stat().st_size > 0) == (0, True)
        later = spool.pipeline.now() + REUSE_SECONDS
        monkeypatch.setattr(DurableStage, "now", lambda _: later)
        spool.pipeline.tick()
        assert journal.stat().st_size == 0


def test_each_epoch_leaves_the_file_when_it_is_stale_and_takes_no_later_one_along(tmp_path):
    path = tmp_path / "journal"
    journal = Journal(path)
    for now, letter, size in ((0, b"a", 3), (4, b"b", 1), (6, b"c", 2)):
        journal.append(Entry.of(Kind.TRACES, now, letter * size * WORTH_REUSING_BYTES))
        journal.restart(epoch=now + 1, now=now)
    assert not journal.has_stale_leftovers(REUSE_SECONDS - 1)
    for now, left in ((REUSE_SECONDS, {b"c"}), (REUSE_SECONDS + 6, set())):
        assert journal.has_stale_leftovers(now)
        journal.restart(epoch=now, now=now)
        assert {letter for letter in (b"a", b"b", b"c") if letter * 9 in path.read_bytes()} == left
    journal.close()
