"""Room on a live span for more than the SDK's 128 events.

The SDK evicts a span's oldest events, so a stream's chunks push out an earlier exception before
any processor sees it. It has no public way to change the limit once the provider exists, so this
is the one place that writes a private field. A span that is not built as expected is left alone.
"""

import os
from collections import deque

from opentelemetry.sdk.environment_variables import OTEL_SPAN_EVENT_COUNT_LIMIT
from opentelemetry.sdk.trace import Span
from opentelemetry.sdk.util import BoundedList

SDK_DEFAULT = 128
ROOM = 32_768


def limit_was_chosen() -> bool:
    return OTEL_SPAN_EVENT_COUNT_LIMIT in os.environ


def make_room(span: Span) -> None:
    """Any limit but the default is the application's choice, and stays."""
    events = getattr(span, "_events", None)
    if type(events) is BoundedList:
        queue = getattr(events, "_dq", None)
        if type(queue) is deque and queue.maxlen == SDK_DEFAULT:
            events._dq = deque(queue, ROOM)
