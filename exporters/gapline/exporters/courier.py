"""Retry and splitting, written once around any exporter.

A request is retried, in order and without end, until each item in it is either accepted or shown
to be at fault. A refusal alone shows nothing, since a back end that is broken or set up wrongly
refuses everything. So a refused request is halved down to a single item, and that item is given
up only if the back end accepts a probe and then refuses the item once more.
"""

import logging
import math
import random
import time
from dataclasses import dataclass, field

from gapline.exporters.base import Exporter, ExportError, Failure, PartialSuccess
from gapline.exporters.probes import EMPTY_PROBE, item_probe
from gapline.exporters.sender import Sender, Stopped
from gapline.otlp.signals import Signal
from gapline.otlp.split import count_items, cut, halve
from gapline.settings.export import ExportSettings
from gapline.settings.types import KIB

__all__ = ["Counters", "Courier", "Outcome", "Stopped"]

logger = logging.getLogger(__name__)

_BLAMES_DATA = (Failure.TOO_LARGE, Failure.REJECTED)
_LONGEST_RETRY_AFTER = 600.0
_LONGEST_HURRIED_WAIT = 1.0
_SMALLEST_LEARNT_LIMIT = 16 * KIB
_LEARNT_LIMIT_SECONDS = 600.0
_SILENCES_BEFORE_DOUBT = 3
_SMALL_ENOUGH_FOR_ANY_LINK = 256 * KIB


@dataclass(frozen=True, slots=True)
class Outcome:
    failed: bytes = b""
    """A request of the items that the back end refused for good, under their resource and scope."""
    partially_rejected: int = 0
    """Items that the back end reported as rejected in a success, without saying which."""
    dropped: bool = False
    """The back end does not take this signal. Never true of traces."""


@dataclass(slots=True)
class Counters:
    """Totals since the start. An item is a span, a metric or a log record."""

    sent_requests: int = 0
    failed_items: int = 0
    partially_rejected_items: int = 0
    dropped_items: int = 0
    retries: int = 0
    errors: dict[Failure, int] = field(default_factory=lambda: dict.fromkeys(Failure, 0))


class Courier:
    """Delivers one signal. One thread calls `deliver`; any may call `hurry` and `stop`."""

    def __init__(self, exporter: Exporter, signal: Signal, settings: ExportSettings) -> None:
        self.counters = Counters()
        self.problem: str | None = None
        """A fault that waiting will not cure, until the back end next accepts something."""
        self._signal = signal
        self._settings = settings
        self._sender = Sender(exporter, f"gapline-send-{signal}")
        self._longest_wait = settings.retry.max_interval
        self._backoff = 0.0
        self._learnt_limit = settings.max_batch_bytes
        self._learnt_at = -math.inf

    def deliver(self, request: bytes) -> Outcome:
        """Block until all of `request` is dealt with. Raise Stopped if `stop` comes first."""
        counters = self.counters
        rejected, dropped = counters.partially_rejected_items, counters.dropped_items
        failed: list[bytes] = []
        for piece in cut(request, self._limit) if request else ():
            failed += self._bisect(piece)
        return Outcome(
            failed=b"".join(failed),
            partially_rejected=counters.partially_rejected_items - rejected,
            dropped=counters.dropped_items > dropped,
        )

    def hurry(self) -> None:
        """End the present wait and keep later ones short, because a drain has little time."""
        self._longest_wait = min(self._longest_wait, _LONGEST_HURRIED_WAIT)
        self._sender.wake()

    def stop(self) -> None:
        """Make `deliver` raise Stopped, now and from now on. The exporter is left to be closed."""
        self._sender.stop()

    @property
    def _limit(self) -> int:
        # A learnt limit expires: it may have come from one odd span, or from a passing fault.
        if time.monotonic() - self._learnt_at < _LEARNT_LIMIT_SECONDS:
            return self._learnt_limit
        return self._settings.max_batch_bytes

    def _bisect(self, piece: bytes) -> list[bytes]:
        """Deliver `piece`, and return the single items in it that were given up."""
        halves = halve(piece) if len(piece) > self._limit else []
        if not halves:
            refusal = self._offer(piece)
            if refusal is None:
                return []
            halves = halve(piece)
            if not halves:
                return [] if self._retry_unless_at_fault(piece, refusal) else [piece]
            if refusal.failure in (Failure.TOO_LARGE, Failure.NO_ANSWER):
                self._learnt_limit = min(self._limit, max(len(piece) // 2, _SMALLEST_LEARNT_LIMIT))
                self._learnt_at = time.monotonic()
        return [item for half in halves for item in self._bisect(half)]

    def _offer(self, piece: bytes) -> ExportError | None:
        """Send until `piece` is dealt with, or fails in a way that its content could explain."""
        silences = 0
        while error := self._attempt(piece):
            match error.failure:
                case Failure.TOO_LARGE | Failure.REJECTED | Failure.UNENCODABLE:
                    return error
                case Failure.SERVER_ERROR if not error.retry_after:
                    return error
                case Failure.NOT_SERVED if self._signal is not Signal.TRACES:
                    self._drop(piece, error)
                    return None
                case Failure.NO_ANSWER:
                    silences += 1
                    if silences >= _SILENCES_BEFORE_DOUBT and self._may_be_too_heavy(piece):
                        return error
            self._wait(error, lasting=error.failure in (Failure.MISCONFIGURED, Failure.NOT_SERVED))
        return None

    def _may_be_too_heavy(self, piece: bytes) -> bool:
        """A slow link times out on a large request, and some servers hang up on one."""
        if len(piece) > self._settings.max_batch_bytes:
            return True
        return len(piece) > _SMALL_ENOUGH_FOR_ANY_LINK and bool(halve(piece))

    def _retry_unless_at_fault(self, item: bytes, refusal: ExportError) -> bool:
        """Return True once the item is dealt with, or False once it is shown to be at fault."""
        while refusal.failure is not Failure.UNENCODABLE:
            if refusal.failure not in _BLAMES_DATA:
                # Most such failures pass, and then the back end is spared a probe.
                self._wait(refusal, lasting=False)
                if self._offer(item) is None:
                    return True
            objection = self._probe(refusal)
            if objection and refusal.failure in _BLAMES_DATA:
                self._wait(refusal, lasting=objection.failure in _BLAMES_DATA)
            again = self._offer(item)
            if again is None:
                return True
            if objection is None and again.failure in (refusal.failure, *_BLAMES_DATA):
                break
            refusal = again
        self._give_up(item, refusal)
        return False

    def _probe(self, refusal: ExportError) -> ExportError | None:
        # A back end whose store is down answers 500 to all data, yet accepts an empty request
        # without looking. There, only a real item is evidence.
        empty_will_do = refusal.failure is not Failure.SERVER_ERROR
        if empty_will_do and not isinstance(self._sender.send(EMPTY_PROBE), ExportError):
            return None
        result = self._sender.send(item_probe(self._signal))
        return result if isinstance(result, ExportError) else None

    def _attempt(self, piece: bytes) -> ExportError | None:
        result = self._sender.send(piece)
        if isinstance(result, ExportError):
            self.counters.errors[result.failure] += 1
            return result
        self.counters.sent_requests += 1
        if self._backoff:
            logger.info("The back end takes %s again", self._signal)
        self._recover()
        if isinstance(result, PartialSuccess):
            self.counters.partially_rejected_items += result.rejected_items
            logger.warning(
                "The back end took a batch of %s but rejected %d items, without naming them: %s",
                self._signal,
                result.rejected_items,
                result.message,
            )
        return None

    def _wait(self, error: ExportError, *, lasting: bool) -> None:
        first = self._settings.retry.initial_interval
        self._backoff = min(self._backoff * 2 or first, self._longest_wait)
        seconds = max(
            self._backoff * random.uniform(0.5, 1), min(error.retry_after, _LONGEST_RETRY_AFTER)
        )
        if lasting:
            self.problem = f"cannot export {self._signal}: {error}"
            logger.error(
                "Cannot export %s: %s. Check the destination, its protocol and its credentials. "
                "The data is kept, and tried again in %.1f s",
                self._signal,
                error,
                seconds,
            )
        else:
            logger.warning("Cannot export %s: %s. Retrying in %.1f s", self._signal, error, seconds)
        self.counters.retries += 1
        self._sender.sleep(seconds)

    def _give_up(self, item: bytes, error: ExportError) -> None:
        self._recover()
        self.counters.failed_items += count_items(item)
        logger.warning(
            "Gave up one item of %s (%d bytes) that the back end refuses: %s",
            self._signal,
            len(item),
            error,
        )

    def _drop(self, piece: bytes, error: ExportError) -> None:
        self._recover()
        items = count_items(piece)
        self.counters.dropped_items += items
        logger.warning(
            "Dropped %d %s, which the back end does not take: %s", items, self._signal, error
        )

    def _recover(self) -> None:
        self.problem = None
        self._backoff = 0.0
