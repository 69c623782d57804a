"""Where the bulk of the input waits while it is audited."""

import os
from tempfile import SpooledTemporaryFile

_MEMORY_BYTES = 32 * 2**20


class Store(SpooledTemporaryFile[bytes]):
    """Bytes by offset: in memory while they are few, then in a temporary file with no name."""

    def __init__(self) -> None:
        super().__init__(max_size=_MEMORY_BYTES)

    def put(self, data: bytes) -> int:
        offset = self.seek(0, os.SEEK_END)
        self.write(data)
        return offset

    def get(self, offset: int, size: int) -> bytes:
        self.seek(offset)
        return self.read(size)

    def line(self, offset: int) -> bytes:
        self.seek(offset)
        return self.readline()
