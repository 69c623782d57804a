"""`gapline serve` from start to drain."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import uvloop

from gapline.build import describe_build
from gapline.errors import SettingsError
from gapline.otlp.signals import Signal
from gapline.receivers.server import Receivers
from gapline.service.gateway import Gateway
from gapline.service.gateway_metrics import GatewayMetrics
from gapline.service.process import allow_more_files, tune_memory, wake_without_preempting
from gapline.service.reload import Source
from gapline.service.setup import for_tenant
from gapline.service.view import Views
from gapline.settings.model import DEFAULT_TENANT, Settings

logger = logging.getLogger(__name__)

_DRAIN_POLL_SECONDS = 0.02
# They are made only when needed. With few, tenants would wait for each other's disk.
_MOST_THREADS = 1024


def serve(files: Sequence[Path], load: Callable[[], Settings]) -> bool:
    """Run until told to stop, with the settings that `load` reads from `files`.

    False if a fault stopped it instead.
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    allow_more_files()
    wake_without_preempting()
    source = Source(files, load)

    async def run() -> bool:
        return await _Service(source).run()

    return uvloop.run(run())


class _Service:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._loop = asyncio.get_running_loop()
        settings = source.loaded.settings
        self._gateway = gateway = Gateway(
            settings, partial(self._loop.call_soon_threadsafe, self._fail)
        )
        self._views = Views(gateway, source)
        self._receivers = Receivers(
            settings.receivers,
            gateway.senders,
            gateway.problem,
            GatewayMetrics(gateway, source).render,
            self._views.for_token,
        )
        self._stop, self._wake = asyncio.Event(), asyncio.Event()
        self._sound = True

    async def run(self) -> bool:
        self._loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        for number in (signal.SIGINT, signal.SIGTERM):
            self._loop.add_signal_handler(number, self._ask_to_stop)
        self._loop.add_signal_handler(signal.SIGHUP, self._wake.set)
        async with contextlib.AsyncExitStack() as running:
            await self._gateway.serve(self._source.loaded.settings, self._source.loaded.setups)
            running.push_async_callback(self._gateway.close)
            await self._receivers.start()
            running.push_async_callback(self._receivers.close)
            tune_memory()
            self._announce()
            await self._source.await_change(self._wake)
            while not self._stop.is_set():
                await self._reload()
                await self._source.await_change(self._wake)
            await self._drain()
        return self._sound

    async def _reload(self) -> None:
        try:
            loaded = await asyncio.to_thread(self._source.read)
        except Exception as error:  # Whatever is in the files, the old settings can go on.
            self._source.note_failure(error)
            return
        try:
            await self._gateway.serve(loaded.settings, loaded.setups)
        except SettingsError as error:
            self._source.note_failure(error)
            return
        if loaded.certificates:
            self._receivers.renew(loaded.certificates)
        self._source.note_applied(loaded)

    async def _drain(self) -> None:
        logger.info("Stopping: settling every run and delivering what is left")
        self._stop.clear()  # a second signal cuts the drain short
        await self._receivers.stop_accepting()
        tenants = self._gateway.tenants.values()
        await asyncio.gather(*(tenant.settle() for tenant in tenants))
        deadline = self._loop.time() + self._gateway.settings.drain_timeout
        while any(tenant.still_waiting() for tenant in tenants):
            is_late = self._loop.time() > deadline or not self._sound
            if is_late or await self._stopped_within(_DRAIN_POLL_SECONDS):
                break
        for tenant in tenants:
            if waiting := tenant.still_waiting():
                with for_tenant(tenant.name):
                    logger.warning(
                        "%s. They stay in %s, and leave at the next start",
                        waiting,
                        tenant.setup.settings.spool.state_dir,
                    )

    async def _stopped_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stop.wait(), seconds)
        return self._stop.is_set()

    def _ask_to_stop(self) -> None:
        self._stop.set()
        self._wake.set()

    def _fail(self) -> None:
        self._sound = False
        self._ask_to_stop()

    def _announce(self) -> None:
        settings, tenants = self._gateway.settings, self._gateway.tenants
        logger.info(
            "Ready: %s; %s; state in %s; %s",
            ", ".join(f"{name} {at}" for name, at in sorted(self._receivers.addresses.items())),
            f"tenants: {len(tenants)}"
            if settings.tenants
            else f"to {tenants[DEFAULT_TENANT].setup.destinations[Signal.TRACES]}",
            settings.spool.state_dir,
            describe_build(),
        )
