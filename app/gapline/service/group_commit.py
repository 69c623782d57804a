"""Group commit: the requests of busy senders wait for each other, and share one sync.

Most senders keep one request in flight. Answered one by one they stay out of step, and each request
costs a sync and several switches between threads. Answered together, they come back together.
"""

import asyncio
import sys

LONGEST_WAIT = 0.005
_BUSY_WITHIN = 2 * LONGEST_WAIT
_BUSY_AFTER_GROUPS = 8
_RECOUNT_SECONDS = 0.2


class GroupCommit:
    """A group waits for as many as the last one had, so a lone or an occasional sender does not.

    Only a group that waits its whole time can show that there are more. Under load, some do.
    """

    def __init__(self) -> None:
        self._complete: asyncio.Event | None = None
        self._ending: asyncio.Handle | None = None
        self._size = self._expected = 0
        self._groups_in_a_row = 0
        self._ended_at = self._recount_at = 0.0

    async def join(self) -> None:
        """Returns when the group is complete, or has waited long enough."""
        loop = asyncio.get_running_loop()
        complete = self._complete or self._begin(loop)
        self._size += 1
        if self._size == self._expected and self._ending:
            self._ending.cancel()
            self._ending = loop.call_soon(self._end, complete)  # Any that have arrived may join.
        await complete.wait()

    def _begin(self, loop: asyncio.AbstractEventLoop) -> asyncio.Event:
        now = loop.time()
        is_busy = now - self._ended_at <= _BUSY_WITHIN
        self._groups_in_a_row = self._groups_in_a_row + 1 if is_busy else 0
        self._expected, self._size = max(self._size, 1) if is_busy else 1, 0
        if self._groups_in_a_row >= _BUSY_AFTER_GROUPS and now >= self._recount_at:
            self._expected, self._recount_at = sys.maxsize, now + _RECOUNT_SECONDS
        complete = self._complete = asyncio.Event()
        self._ending = loop.call_later(LONGEST_WAIT, self._end, complete)
        return complete

    def _end(self, complete: asyncio.Event) -> None:
        self._complete, self._ended_at = None, asyncio.get_running_loop().time()
        complete.set()
