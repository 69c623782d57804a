"""Busy senders share a sync, and nobody else waits for one. The clock here is a pretended one."""

import asyncio
import selectors
from collections import Counter

import pytest

from gapline.service.group_commit import LONGEST_WAIT, GroupCommit

ROUND_TRIP = 0.001


class JumpingLoop(asyncio.SelectorEventLoop):
    """Its time jumps to the next timer."""

    def __init__(self):
        self.now = 1000.0
        selector = selectors.SelectSelector()
        selector.select = self._jump
        super().__init__(selector)

    def time(self):
        return self.now

    def _jump(self, timeout):
        assert timeout is not None, "a request would wait for ever"
        self.now += timeout
        return []


def play(*senders):
    """Each is its start, its pause and its number of requests. Gives when each joined and left."""

    async def send(group, start, pause, requests):
        clock, times = asyncio.get_running_loop().time, []
        await asyncio.sleep(start)
        for _ in range(requests):
            joined = clock()
            await group.join()
            times.append((joined, clock()))
            await asyncio.sleep(pause)
        return times

    async def together():
        group = GroupCommit()
        return await asyncio.gather(*(send(group, *sender) for sender in senders))

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        return runner.run(together())


def waits(times):
    return [left - joined for joined, left in times]


def test_busy_senders_that_are_out_of_step_come_to_share_each_sync():
    senders = play(*((n * ROUND_TRIP / 7, ROUND_TRIP * (1 + n / 5), 500) for n in range(4)))
    sizes = Counter(Counter(left for times in senders for _, left in times).values())
    assert sizes[4] > 480
    assert max(wait for times in senders for wait in waits(times)) < LONGEST_WAIT * 1.001


@pytest.mark.parametrize("pause", [0.02, 5])
def test_occasional_senders_never_wait(pause):
    senders = play((0, pause, 50), (ROUND_TRIP, pause, 50))
    assert not any(wait for times in senders for wait in waits(times))


def test_a_lone_sender_loses_little_however_fast_it_sends():
    (times,) = play((0, ROUND_TRIP / 5, 10_000))
    assert sum(waits(times)) < 0.03 * (times[-1][1] - times[0][0])


def test_a_sender_that_stops_is_waited_for_once():
    stays, stops = play((0, ROUND_TRIP, 100), (ROUND_TRIP / 2, ROUND_TRIP, 50))
    afterwards = [(joined, left) for joined, left in stays if joined > stops[-1][1]]
    assert [wait > 0 for wait in waits(afterwards)] == [True] + [False] * (len(afterwards) - 1)
