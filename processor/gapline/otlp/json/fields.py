"""What both directions need to know about the fields of OTLP."""

from collections.abc import Callable
from typing import Any, TypeVar

MAX_NESTING = 100
"""How many arrays and maps may enclose one another in an attribute or a log body."""

KEY_VALUE = "opentelemetry.proto.common.v1.KeyValue"
ANY_VALUE = "opentelemetry.proto.common.v1.AnyValue"
NESTING_FIELDS = ("array_value", "kvlist_value")
ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}

T = TypeVar("T")


def is_repeated(field: Any) -> bool:
    # protobuf 5 has only `label`, and protobuf 7 only `is_repeated`.
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


class Memo(dict[bytes, T]):
    """Remembers the translations of short attributes, most of which recur on span after span.

    A hit is a plain dict lookup, so `map(memo.__getitem__, ...)` runs no Python code at all.
    """

    _LONGEST = 512
    _ENTRIES = 4096

    def __init__(self, translate: Callable[[bytes], T]) -> None:
        self._translate = translate

    def __missing__(self, source: bytes) -> T:
        translation = self._translate(source)
        if len(source) <= self._LONGEST:
            if len(self) >= self._ENTRIES:
                self.clear()
            self[source] = translation
        return translation
