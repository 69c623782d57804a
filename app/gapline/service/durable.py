"""A stage that survives the process: journal first, checkpoints, recovery. Not thread-safe."""

import contextlib
import logging
import os
import secrets
import shutil
import sqlite3
import time

import msgspec
import pydantic

from gapline.budget.item import Item
from gapline.errors import SettingsError
from gapline.exporters.set_aside import SetAside
from gapline.instance import new_instance_name
from gapline.otlp.signals import Signal
from gapline.private_files import sync_folder
from gapline.service.stage import LANES, RECEIPTS, SIGNALS, Delivered, Stage
from gapline.settings.model import PolicySettings, Settings
from gapline.settings.types import MIB
from gapline.spool import directory, outbox, upgrade
from gapline.spool.journal import Damage, Entry, Journal, Kind
from gapline.spool.replays import Replays
from gapline.spool.store import Head, Store

logger = logging.getLogger(__name__)

DISK_ERRORS = (OSError, sqlite3.Error)
_SPARE_DISK_BYTES = 4 * MIB


class DurableStage:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """What is stored of them takes effect at the next checkpoint."""
        self._folder = folder = settings.spool.state_dir
        self._outbox = folder / "outbox"
        self._epoch_time = 0.0
        self._started = time.monotonic()
        self.checkpoint_bytes = 0
        """How much state the last checkpoint wrote, as a guide to what the next will cost."""
        self.damage_found = 0
        self.has_unarchived_past = False
        """Whether anything may have been acknowledged before this start, and not archived."""
        self._unusable: list[tuple[Signal, bytes, str]] = []
        self.entries = 0
        """How many have been committed since the start."""
        self.deciding_entries = 0
        """The same, up to the last that may have made output."""
        try:
            with contextlib.ExitStack() as opened:
                opened.callback(os.close, directory.claim(folder))
                is_new = not (folder / "journal").exists()
                self._outbox.mkdir(mode=0o700, exist_ok=True)
                self._store = opened.enter_context(contextlib.closing(Store(folder / "state.db")))
                self.journal = opened.enter_context(contextlib.closing(Journal(folder / "journal")))
                sync_folder(folder)
                self._start(is_new=is_new)
                self.close = opened.pop_all().close
        except (*DISK_ERRORS, msgspec.DecodeError, pydantic.ValidationError) as error:
            raise SettingsError(
                f"cannot open the state directory {folder}: {error}. If its disk is full, free "
                "some space. To start afresh, without what it holds, move it away."
            ) from error

    def now(self) -> float:
        """Seconds of service. It stands still while gapline is down, so a restart idles no run."""
        return self._epoch_time + time.monotonic() - self._started

    def commit(self, entry: Entry, items: list[Item]) -> None:
        """Journal an entry and apply it. If either fails, it is as if neither had been tried."""
        size = self.journal.size
        try:
            self.journal.append(entry)
        except OSError:
            self.journal.rewind(size)
            raise
        try:
            self.stage.apply(entry, items)
        except Exception:
            # A fault of ours. Left in the journal, the entry would also stop every restart.
            self.journal.rewind(size)
            self._rebuild()
            raise
        self.entries += 1
        if entry.kind is not Kind.DELIVERED:
            self.deciding_entries = self.entries

    def checkpoint(self, *, is_last: bool = False) -> None:
        """Raises one of DISK_ERRORS, in which case the journal still holds everything."""
        stage, store, now = self.stage, self._store, self.now()
        self._outbox.mkdir(mode=0o700, exist_ok=True)
        for lane in stage.lanes.values():
            lane.spill(stage.head.max_batch_bytes)
        if any(lane.waiting_bytes for lane in stage.lanes.values()):
            sync_folder(self._outbox)
        head = self._new_head(stage.head.default_instance)
        head.lanes.update({name: (lane.delivered, lane.end) for name, lane in stage.lanes.items()})
        budget, resends = stage.budget, stage.resends.unstored(now)
        stage.held_files.store(budget, unload=self.holds_too_much)
        is_rewrite = bool(store.damage) or store.is_format_1 or store.is_worth_compacting(budget)
        if not is_rewrite:
            self.checkpoint_bytes = store.save(
                head, budget, resends, stage.resends.oldest_time(now)
            )
            if store.damage:
                self.report_damage(f"state.db is unusable ({store.damage}), and is written anew")
        if is_rewrite or store.damage:
            store.rewrite(head, budget, [*stage.resends.generations, resends])
        stage.resends.mark_stored(resends)
        stage.begin_epoch(head)
        self.journal.restart(head.epoch, now, is_last=is_last)
        stage.held_files.sweep(budget)
        # From the checkpoint, as a restart would: so a replay of what follows gives the same spans.
        if _settings_in(head) != _settings_in(self._built_from) and not is_last:
            self._rebuild()

    @property
    def has_new_settings(self) -> bool:
        """The journal replays under the settings that wrote it. New ones need a checkpoint."""
        return _settings_in(self.stage.head) != _settings_in(self._new_head(""))

    @property
    def must_settle(self) -> bool:
        """A dry run has already forwarded what it holds, and never forwards what others held.

        And records that are simply relayed must not overtake those that are held.
        """
        running = PolicySettings.model_validate_json(self._built_from.policy)
        holding = () if self.settings.logs.is_on else self.stage.budget.holding()
        return running.dry_run != self.settings.dry_run or any(r.is_of_records for r in holding)

    @property
    def holds_too_much(self) -> bool:
        """Whether held content must wait on the disk alone."""
        return self.stage.budget.outlet.held_bytes > self.settings.run.max_held_bytes

    def journal_room(self) -> float:
        """How large the journal may grow and still leave the disk room for its checkpoint.

        Only a checkpoint empties the journal, so one that filled the disk would stay for ever.
        """
        disk = shutil.disk_usage(self._folder)
        if not disk.total:  # some network file systems do not say
            return float("inf")
        taken = max(self.journal.size, self.journal.leftover_bytes)
        return (disk.free + taken - _SPARE_DISK_BYTES) / 3

    def report_damage(self, what: str) -> None:
        self.damage_found += 1
        logger.error("Damage in %s: %s", self._folder, what)

    def _start(self, *, is_new: bool) -> None:
        stored = self._store.head()
        head = stored or self._salvaged_head()
        if is_upgrade := self._store.is_format_1:
            logger.info("Upgrading the state directory from format 1")
            head = msgspec.structs.replace(head, policy=upgrade.with_old_timing(head.policy))
        self._replays = Replays(self._folder / "replaying", head.epoch)
        if replayed := self._recover(head, is_exact=stored is not None):
            logger.info("Recovered %d journal entries after an unclean stop", replayed)
        # Only now, or each start that a later entry kills would add another copy.
        set_aside = SetAside(self._folder / "set-aside", self.settings.spool.set_aside)
        while self._unusable:
            set_aside.add(*self._unusable.pop(0), as_json=False)  # Opening it might be deadly too.
        if not stored:
            self._store.damage = self._store.damage or "it is empty"
        if self._store.damage and not is_new:
            self.report_damage(
                f"state.db is missing or damaged ({self._store.damage}). What could be read is "
                "kept. Other runs start a new budget, without their held spans and unsent receipts"
            )
        self.has_unarchived_past = self.damage_found > 0 or not (is_new or head.archive)
        if self.must_settle:
            self.commit(Entry.of(Kind.SETTLE_ALL, self.now()), [])
        # What is replayed may not have been synced, and must be before it is delivered.
        self.journal.sync()
        if self.has_new_settings or is_upgrade or self.damage_found or not stored:
            self.checkpoint()
        elif head.archive:  # Its times of arrival go by the head's clock, which has stood still.
            with contextlib.suppress(*DISK_ERRORS):
                self.checkpoint()
        self._replays.finish()
        self.stage.count_on_from(None)

    def _rebuild(self) -> None:
        earlier = self.stage
        self._recover(earlier.head)
        self.stage.count_on_from(earlier)

    def _recover(self, head: Head, *, is_exact: bool = True) -> int:
        """Load the checkpoint and replay the journal. Gives the number of entries."""
        unusable: set[int] = set()
        while (replayed := self._replay(head, unusable, is_exact=is_exact)) is None:
            pass
        return replayed

    def _replay(self, head: Head, unusable: set[int], *, is_exact: bool) -> int | None:
        """None if an entry broke the stage. It is then `unusable`, for another try without it."""
        store = self._store
        stage = Stage(head, self._folder, store.resends(), self.report_damage)
        if is_upgrade := store.is_format_1:
            records = store.format_1_records("runs"), store.format_1_records("lineages")
            upgrade.Upgrade(stage.budget, stage.readers.spans).restore(*records)
            stage.emit(stage.budget.outlet.take(), head.time)
        else:
            store.restore(stage.budget)
        number, latest = 0, max(head.time, self.now(), stage.budget.restored_time)
        for number, entry in enumerate(self.journal.replay(head.epoch), 1):
            if isinstance(entry, Damage):
                self.report_damage(f"{entry.size} bytes of the journal are unreadable, and lost")
            elif self._replays.is_deadly(number) and number not in unusable:
                self._skip(number, entry, "gapline has died twice while replaying it")
                unusable.add(number)
            if isinstance(entry, Damage) or number in unusable:
                is_exact = False
            # Once the lanes differ from what they were, it is unknown what has been delivered.
            elif entry.kind is not Kind.DELIVERED or (
                is_exact and not (is_upgrade and _is_past_checkpoint(entry, head))
            ):
                try:
                    with self._replays.attempt(number):
                        stage.apply(entry, stage.decode(entry))
                except DISK_ERRORS:
                    raise
                except Exception as error:
                    self._skip(number, entry, repr(error))
                    unusable.add(number)
                    return None
                latest = max(latest, entry.time)
        self.stage, self._built_from = stage, head
        self._epoch_time, self._started = latest, time.monotonic()
        return number

    def _skip(self, number: int, entry: Entry, cause: str) -> None:
        if signal := SIGNALS.get(entry.kind):
            self._unusable.append((signal, entry.body, entry.route))
        self.report_damage(f"journal entry {number} is skipped, with no receipt: {cause}")

    def _salvaged_head(self) -> Head:
        """With no checkpoint to go by, whatever the outbox and the journal hold is undelivered."""
        head = self._new_head(new_instance_name())
        return msgspec.structs.replace(
            head,
            epoch=self.journal.first_epoch() or head.epoch,
            lanes={name: outbox.extent(self._outbox, name) for name in LANES},
        )

    def _new_head(self, default_instance: str) -> Head:
        settings = self.settings
        return Head(
            epoch=secrets.randbits(63),
            seed=secrets.token_bytes(32),
            time=self.now(),
            default_instance=default_instance,
            policy=settings.model_dump_json(
                include=set(PolicySettings.model_fields), exclude_unset=True
            ),
            max_batch_bytes=int(settings.export.max_batch_bytes),  # msgspec refuses a subclass
            writes_receipts=settings.receipts is not None,
            lanes={},
            archive=settings.archive.to,
            unix_time=time.time(),
        )


def _settings_in(head: Head) -> tuple[object, ...]:
    return head.policy, head.max_batch_bytes, head.writes_receipts, head.archive


def _is_past_checkpoint(delivery: Entry, head: Head) -> bool:
    """Whether it is of output made from the journal, which each release makes differently."""
    delivered = msgspec.msgpack.decode(delivery.body, type=Delivered)
    _, end = head.lanes.get(delivered.lane, (outbox.Position(), outbox.Position()))
    return delivered.lane in (Signal.TRACES, RECEIPTS) and delivered.position > end
