"""Attributes and log bodies: from messages parsed with `SHALLOW` to plain values, and back."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from gapline.errors import BadInputError
from gapline.otlp.json.fields import MAX_NESTING
from gapline.otlp.json.syntax import TOO_DEEP
from gapline.otlp.memo import Memo
from gapline.otlp.messages import SHALLOW

PARENT_IS_REMOTE = 0x200  # among a span's flags

_KeyValue, _AnyValue = SHALLOW["common.v1.KeyValue"], SHALLOW["common.v1.AnyValue"]
_parse_pair, _parse_value = _KeyValue.FromString, _AnyValue.FromString
_NOT_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def wire_text(value: str) -> bytes:
    """Bytes that the lenient JSON parser found not to be UTF-8 go back as they came."""
    return value.encode(errors="surrogateescape")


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


_recall = Memo(_pair).__getitem__


def wire_attributes(attributes: Mapping[str, Any], depth: int = 0) -> list[bytes]:
    return [
        _KeyValue(key=wire_text(key), value=any_value(value, depth)).SerializeToString()
        for key, value in attributes.items()
    ]


def any_value(value: Any, depth: int = 0) -> Any:
    """The AnyValue of a JSON value."""
    if depth > MAX_NESTING:
        raise BadInputError(TOO_DEEP)
    match value:
        case str():
            return _AnyValue(string_value=wire_text(value))
        case bool():
            return _AnyValue(bool_value=value)
        case int() if -(2**63) <= value < 2**63:
            return _AnyValue(int_value=value)
        case int():
            return _AnyValue(string_value=str(value).encode())
        case float():
            return _AnyValue(double_value=value)
        case list():
            items = [any_value(item, depth + 1).SerializeToString() for item in value]
            return _AnyValue(array_value={"values": items})
        case dict():
            return _AnyValue(kvlist_value={"values": wire_attributes(value, depth + 1)})
    return _AnyValue()
