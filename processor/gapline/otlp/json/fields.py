"""What both directions need to know about the fields of OTLP."""

from functools import cache
from typing import Any

MAX_NESTING = 64
"""How many arrays and maps may enclose one another in an attribute or a log body."""

NESTING_FIELDS = ("array_value", "kvlist_value")
ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}

# Tempo's `batches`, and the names from before OTLP 0.15, which stored traces still carry.
_OTHER_KEYS = {
    "resource_spans": ["batches"],
    "scope": ["instrumentationLibrary", "instrumentation_library"],
    "scope_spans": ["instrumentationLibrarySpans", "instrumentation_library_spans"],
    "scope_metrics": ["instrumentationLibraryMetrics", "instrumentation_library_metrics"],
    "scope_logs": ["instrumentationLibraryLogs", "instrumentation_library_logs"],
}


@cache
def fields_by_key(message: Any) -> dict[str, Any]:
    """A message's fields by every JSON key that may stand for them."""
    return {
        key: field
        for field in message.fields
        for key in (field.json_name, field.name, *_OTHER_KEYS.get(field.name, ()))
    }


def is_repeated(field: Any) -> bool:
    # protobuf 5 has only `label`, and protobuf 7 only `is_repeated`.
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)
