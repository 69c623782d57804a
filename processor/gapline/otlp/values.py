"""Attributes and log bodies as plain Python values, from messages parsed with `SHALLOW`."""

import math
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from gapline.otlp.attributes import text
from gapline.otlp.json.fields import MAX_NESTING
from gapline.otlp.memo import short_memo
from gapline.otlp.messages import SHALLOW

PARENT_IS_REMOTE = 0x200  # among a span's flags

_parse_pair = SHALLOW["common.v1.KeyValue"].FromString
_parse_value = SHALLOW["common.v1.AnyValue"].FromString
_NOT_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}


def hex_id(value: bytes) -> str | None:
    """An id in hex. OTLP spells "none" as no bytes or as all zeros."""
    return value.hex() if any(value) else None


def plain_attributes(attributes: Iterable[bytes]) -> dict[str, Any]:
    """Lists and dicts among the values may be shared between calls, so leave them unchanged."""
    return dict(map(_recall, attributes))


def plain_value(value: Any, depth: int = 0) -> Any:
    """An AnyValue. What is nested too deep or is damaged stays protobuf bytes."""
    kind = value.WhichOneof("value")
    if kind == "string_value":
        return text(value.string_value)
    if kind == "double_value" and not math.isfinite(value.double_value):
        return _NOT_FINITE.get(value.double_value, "NaN")
    if kind not in ("array_value", "kvlist_value"):
        return kind and getattr(value, kind)
    if depth >= MAX_NESTING:
        return value.SerializeToString()
    if kind == "kvlist_value":
        return dict(_pair(item, depth + 1) for item in value.kvlist_value.values)
    try:
        return [plain_value(_parse_value(item), depth + 1) for item in value.array_value.values]
    except DecodeError:
        return value.SerializeToString()


def _pair(wire: bytes, depth: int = 0) -> tuple[str, Any]:
    try:
        pair = _parse_pair(wire)
    except DecodeError:
        return "", wire
    return text(pair.key), plain_value(pair.value, depth)


_recall = short_memo(_pair, size_of_key=len).__getitem__
