"""What both OTLP transports send and hear."""

import re
from importlib.metadata import version

from google.protobuf.message import DecodeError

from gapline.exporters.base import PartialSuccess
from gapline.exporters.destination import NetworkDestination
from gapline.otlp.schema import define

USER_AGENT = f"gapline/{version('gapline')}"
MAX_REPLY_BYTES = 4 << 20

# From the outside this looks just like an outage behind a load balancer, so it is only a hint.
HUNG_UP_HINT = " (if this lasts, check whether it wants TLS or a client certificate)"

# Neither protocol has a code that only ever means "too large", so the words have to tell.
TOO_LARGE = re.compile(
    r"larger than max|too large|too big|exceeds? (the )?max\w* (\w+ )?size", re.I
)

_VIEWS = define(
    Response={"partial_success": (1, "Partial")},
    Partial={"rejected": (1, "int64"), "message": (2, "bytes")},
    Status={"message": (2, "bytes"), "details": (3, "repeated Detail")},
    Detail={"type_url": (1, "bytes"), "value": (2, "bytes")},
    RetryInfo={"delay": (1, "Duration")},
    Duration={"seconds": (1, "int64"), "nanos": (2, "int32")},
)


def partial_success(
    destination: NetworkDestination, rejected: int, message: str
) -> PartialSuccess | None:
    if rejected <= 0 and not message:
        return None
    return PartialSuccess(max(rejected, 0), destination.quote(message))


def read_response(destination: NetworkDestination, response: bytes) -> PartialSuccess | None:
    try:
        partial = _VIEWS["Response"].FromString(response).partial_success
    except DecodeError:
        return None  # Some back ends answer a bare "OK".
    return partial_success(destination, partial.rejected, partial.message.decode(errors="replace"))


def status_message(status: bytes) -> str:
    """The message of a google.rpc.Status, or the bytes as text if they are not one."""
    try:
        message: bytes = _VIEWS["Status"].FromString(status).message
    except DecodeError:
        message = status
    return message.decode(errors="replace")


def retry_delay(retry_info: bytes | None, status: bytes) -> float | None:
    """The seconds in a RetryInfo, given bare or among the details of a google.rpc.Status."""
    try:
        for detail in _VIEWS["Status"].FromString(status).details:
            if detail.type_url.endswith(b"/google.rpc.RetryInfo"):
                retry_info = detail.value
        if retry_info is None:
            return None
        delay = _VIEWS["RetryInfo"].FromString(retry_info).delay
    except DecodeError:
        return None
    return float(delay.seconds + delay.nanos / 1e9)
