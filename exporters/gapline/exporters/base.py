"""What an exporter is, and the ways in which a send can fail."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from gapline.errors import GaplineError


class Failure(StrEnum):
    UNAVAILABLE = "unavailable"  # down or throttling
    NO_ANSWER = "no_answer"  # timed out or cut off; the request may have arrived
    MISCONFIGURED = "misconfigured"  # nothing will get through until someone acts
    NOT_SERVED = "not_served"  # there is no OTLP endpoint for this signal at the address
    TOO_LARGE = "too_large"
    REJECTED = "rejected"  # the back end blames the data
    SERVER_ERROR = "server_error"  # the back end broke, on this data or on any
    UNENCODABLE = "unencodable"  # the data cannot be put in the destination's format


class ExportError(GaplineError):
    """A request was not delivered. The message is safe to log."""

    def __init__(self, failure: Failure, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.failure = failure
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True)
class PartialSuccess:
    """The back end took the request, but not all of its items. It does not say which."""

    rejected_items: int
    message: str


class Exporter(Protocol):
    """Sends requests of one signal, one at a time. Retry and splitting are the courier's job."""

    def send(self, request: bytes) -> PartialSuccess | None:
        """Make one attempt. Raise ExportError, or else OSError or BadInputError, if it fails."""

    def close(self) -> None:
        """Let go of connections and files. Safe to repeat, and while a send hangs."""
