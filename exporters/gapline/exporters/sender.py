"""Sending and waiting, in a way that another thread can interrupt."""

import threading
from queue import SimpleQueue

from gapline.errors import BadInputError, GaplineError, SettingsError
from gapline.exporters.base import Exporter, ExportError, Failure, PartialSuccess


class Stopped(GaplineError):
    """The courier was stopped. Some of the request may have been delivered."""

    def __init__(self) -> None:
        super().__init__("the export was stopped before the back end had answered")


class Sender:
    """Runs an exporter on a thread of its own.

    A name lookup, a connect or a write to a full pipe cannot be interrupted, only walked away from.
    """

    def __init__(self, exporter: Exporter, name: str) -> None:
        self._exporter = exporter
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._results: SimpleQueue[PartialSuccess | Exception | None] = SimpleQueue()
        self._woken = threading.Event()
        self._stopped = False
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def send(self, request: bytes) -> PartialSuccess | ExportError | None:
        if self._stopped:
            raise Stopped
        self._requests.put(request)
        match result := self._results.get():
            case ExportError() | PartialSuccess() | None:
                return result
            case BadInputError():
                return ExportError(Failure.UNENCODABLE, str(result))
            case OSError() | SettingsError():
                return ExportError(Failure.MISCONFIGURED, str(result))
            case _:
                raise result

    def sleep(self, seconds: float) -> None:
        if not self._stopped and self._woken.wait(seconds):
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self._requests.put(None)
        self._results.put(Stopped())
        self.wake()

    def _work(self) -> None:
        while (request := self._requests.get()) is not None:
            try:
                self._results.put(self._exporter.send(request))
            except Exception as error:
                self._results.put(error)
            del request  # An idle exporter should not hold on to a batch.
