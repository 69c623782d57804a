"""Requests' way from the event loop into the pipeline, with one sync for all that are waiting."""

import asyncio
from time import monotonic

from gapline.otlp.signals import Signal
from gapline.service.group_commit import GroupCommit
from gapline.service.pipeline import Pipeline
from gapline.settings.types import MIB

_LARGEST_ON_LOOP = 4 * MIB
# Handing a sync to a thread costs as much CPU as the sync, so a fast disk is simply waited for.
_LONGEST_SYNC_ON_LOOP = 0.005


class Admission:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.is_shared = False
        """Whether other tenants need the event loop too."""
        self._in_order = asyncio.Lock()
        self._group = GroupCommit()
        self._syncing: asyncio.Future[None] | None = None
        self._is_disk_fast = False

    async def admit(self, signal: Signal, request: bytes, route: str = "") -> None:
        """Return once the request may be acknowledged. Raises BadInputError or BusyError."""
        pipeline = self._pipeline
        async with self._in_order:
            # Whatever may take long goes to a thread, so that the probes answer meanwhile.
            if len(request) > _LARGEST_ON_LOOP or not self._may_use_loop():
                entry = await asyncio.to_thread(pipeline.admit, signal, request, route)
            else:
                entry = pipeline.admit(signal, request, route)
        if not pipeline.is_safe(entry):
            await self._group.join()
        while not pipeline.is_safe(entry):
            if self._is_disk_fast and self._may_use_loop():
                self._sync()
                continue
            if self._syncing is None or self._syncing.done():
                self._syncing = asyncio.get_running_loop().run_in_executor(None, self._sync)
            await self._syncing

    def _may_use_loop(self) -> bool:
        """Not if it would wait there for a tick's lock, or make other tenants wait."""
        return not (self._pipeline.is_ticking or self.is_shared)

    def _sync(self) -> None:
        self._is_disk_fast, started = False, monotonic()
        self._pipeline.sync()
        self._is_disk_fast = monotonic() - started < _LONGEST_SYNC_ON_LOOP
