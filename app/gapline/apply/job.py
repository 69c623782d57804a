"""Streaming requests through the budget to the output files."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

from gapline.apply.outputs import Outputs, naming
from gapline.apply.replay import Replay
from gapline.apply.summary import Summary
from gapline.budget.item import Item, receipts_among
from gapline.errors import GaplineError
from gapline.otlp.files import Request
from gapline.otlp.signals import Signal
from gapline.private_files import open_private
from gapline.settings.model import Settings


class Job:
    """Outputs are opened at the first usable request, so a wrong input destroys nothing."""

    def __init__(self, settings: Settings, output: Path, closing: contextlib.ExitStack) -> None:
        self._settings, self._output, self._closing = settings, output, closing
        self._replay = closing.enter_context(contextlib.closing(Replay(settings)))
        self._outputs = Outputs(output, settings, closing)
        self._receipts: BinaryIO | None = None
        self.summary = Summary()
        closing.push(self._disown_if_interrupted)

    def take(self, request: Request) -> None:
        """Raises BadInputError, with nothing changed, if the request cannot be read."""
        if self._replay.readers.is_budgeted(request.signal):
            for items in self._replay.read(request):
                self.summary.counts.count_arrivals(items)
                self._write(self._replay.admit(items))
            self._outputs.write(request.signal, b"")
        else:
            self._outputs.write(request.signal, request.data)
            self.summary.relayed[request.signal] = self._outputs.paths[request.signal]

    def finish(self) -> None:
        self._write(self._replay.finish())
        self.summary.records_path = self._outputs.paths.get(Signal.LOGS)

    def _disown_if_interrupted(self, _type: object, error: object, _traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt) and self._outputs.paths:
            raise GaplineError(
                f"interrupted, so {self._output} lacks spans that no receipt covers. Do not use it"
            ) from None

    def _write(self, items: list[Item]) -> None:
        if path := self._settings.receipts:  # first, so that a wrong path costs no earlier output
            with naming(path):
                if self._receipts is None:
                    descriptor = open_private(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                    self._receipts = self._closing.enter_context(os.fdopen(descriptor, "wb"))
                self._receipts.writelines(each.json_line() for each in receipts_among(items))
                self._receipts.flush()
        self._outputs.write(Signal.TRACES, b"")  # An output that stays empty is still written.
        for rendered in self._replay.render(items):
            self._outputs.write(rendered.signal, rendered.request)
        self.summary.counts.count_departures(items)
