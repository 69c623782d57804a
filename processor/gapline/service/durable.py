"""A stage that survives the process: journal first, checkpoints, recovery. Not thread-safe."""

import contextlib
import logging
import os
import secrets
import sqlite3
import time

import msgspec
import pydantic

from gapline.budget.span import Span
from gapline.errors import SettingsError
from gapline.instance import new_instance_name
from gapline.service.stage import Stage, Totals
from gapline.settings.model import PolicySettings, Settings
from gapline.spool import directory
from gapline.spool.journal import Entry, Journal
from gapline.spool.store import Head, Store

logger = logging.getLogger(__name__)

DISK_ERRORS = (OSError, sqlite3.Error)


class DurableStage:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        folder = settings.spool.state_dir
        self._outbox = folder / "outbox"
        self._epoch_time = 0.0
        self._started = time.monotonic()
        self.checkpoint_bytes = 0
        """How much state the last checkpoint wrote, as a guide to what the next will cost."""
        try:
            with contextlib.ExitStack() as opened:
                opened.callback(os.close, directory.claim(folder))
                self._outbox.mkdir(mode=0o700, exist_ok=True)
                self._store = opened.enter_context(contextlib.closing(Store(folder / "state.db")))
                self.journal = opened.enter_context(contextlib.closing(Journal(folder / "journal")))
                directory.sync_folder(folder)
                self._start()
                self.close = opened.pop_all().close
        except (*DISK_ERRORS, msgspec.DecodeError, pydantic.ValidationError) as error:
            raise SettingsError(
                f"cannot open the state directory {folder}: {error}. If its disk is full, free "
                "some space. If it is damaged, move it away; gapline then starts afresh."
            ) from error

    def now(self) -> float:
        """Seconds of service. It stands still while gapline is down, so a restart idles no run."""
        return self._epoch_time + time.monotonic() - self._started

    def commit(self, entry: Entry, spans: list[Span], *, sync: bool = False) -> None:
        """Journal an entry and apply it. If either fails, it is as if neither had been tried."""
        size = self.journal.size
        try:
            self.journal.append(entry)
            if sync:
                self.journal.sync()
        except OSError:
            self.journal.rewind(size)
            raise
        try:
            self.stage.apply(entry, spans)
        except Exception:
            # A fault of ours. Left in the journal, the entry would also stop every restart.
            self.journal.rewind(size)
            totals = self.stage.totals
            self._recover(self.stage.head)
            self.stage.totals = totals
            raise

    def checkpoint(self) -> None:
        """Raises one of DISK_ERRORS, in which case the journal still holds everything."""
        stage, now = self.stage, self.now()
        for lane in stage.lanes.values():
            lane.spill(stage.head.max_batch_bytes)
        head = self._new_head(stage.head.default_instance)
        head.lanes.update({name: (lane.delivered, lane.end) for name, lane in stage.lanes.items()})
        resends = stage.resends.unstored(now)
        self.checkpoint_bytes = self._store.save(
            head,
            stage.budget.runs,
            stage.budget.lineages.table,
            resends,
            stage.resends.oldest_time(now),
        )
        stage.resends.mark_stored(resends)
        stage.begin_epoch(head)
        self.journal.restart(head.epoch)

    def _start(self) -> None:
        stored = self._store.head()
        head = stored or self._new_head(new_instance_name())
        replayed = self._recover(head)
        if replayed:
            logger.info("Recovered %d journal entries after an unclean stop", replayed)
        # The journal replays under the settings that wrote it. Today's apply from here on.
        wanted = self._new_head(head.default_instance)
        changed = (head.policy, head.max_batch_bytes, head.writes_receipts) != (
            wanted.policy,
            wanted.max_batch_bytes,
            wanted.writes_receipts,
        )
        if changed or not stored:
            self.checkpoint()
        if changed:
            self._recover(self.stage.head)
        self.stage.totals = Totals()

    def _recover(self, head: Head) -> int:
        store = self._store
        self.stage = Stage(head, self._outbox, store.runs(), store.lineages(), store.resends())
        replayed, latest = 0, max(head.time, self.now())
        for entry in self.journal.replay(head.epoch):
            self.stage.apply(entry, self.stage.decode(entry))
            replayed, latest = replayed + 1, max(latest, entry.time)
        self._epoch_time, self._started = latest, time.monotonic()
        return replayed

    def _new_head(self, default_instance: str) -> Head:
        settings = self._settings
        return Head(
            epoch=secrets.randbits(63),
            seed=secrets.token_bytes(32),
            time=self.now(),
            default_instance=default_instance,
            policy=settings.model_dump_json(
                include=set(PolicySettings.model_fields), exclude_unset=True
            ),
            max_batch_bytes=settings.export.max_batch_bytes,
            writes_receipts=settings.receipts is not None,
            lanes={},
        )
