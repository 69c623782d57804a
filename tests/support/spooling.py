"""The service's pipeline over a real state directory, with no sockets and no clock."""

import shutil

from gapline.otlp.signals import Signal
from gapline.service.pipeline import Pipeline
from gapline.settings.model import Settings
from tests.support.traces import request, spans_in


def bytes_on_disk(folder):
    def content(path):
        try:
            return path.read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            return b""

    return b"".join(map(content, folder.rglob("*")))


class Spool:
    def __init__(self, folder, **settings):
        self.folder, self.settings = folder, settings
        self.pipeline = None

    def __enter__(self):
        return self.open()

    def __exit__(self, *_):
        self.close()

    def open(self):
        spool = {"state_dir": self.folder, **self.settings.get("spool", {})}
        self.pipeline = Pipeline(Settings.model_validate(self.settings | {"spool": spool}))
        return self

    def close(self):
        """Take a checkpoint and stop, without settling or delivering anything."""
        if self.pipeline:
            self.pipeline.close()
        self.pipeline = None

    def checkpoint(self):
        self.close()
        self.open()

    def crash(self):
        """Stop, and leave the files as kill -9 would."""
        image = shutil.copytree(self.folder, self.folder.with_name("image"))
        self.close()
        shutil.rmtree(self.folder)
        image.rename(self.folder)

    def send(self, spans):
        self.pipeline.admit(Signal.TRACES, request(spans))

    def take(self, lane=Signal.TRACES):
        """Deliver all that waits. The last part of the lane must be intact."""
        taken = b""
        while self._waiting(lane):
            batch = self.pipeline.next_batch(lane)
            self.pipeline.delivered(lane, batch, b"")
            taken += batch.content
        return taken

    def finish(self):
        self.pipeline.settle_all()
        return spans_in(self.take())

    def _waiting(self, lane):
        with self.pipeline.inspect() as stage:
            return stage.lanes[lane].waiting_bytes
