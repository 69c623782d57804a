"""Looking up a few attributes on the wire, and writing gapline's own."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import stringzilla
from google.protobuf.message import DecodeError

from gapline.otlp.schema import define

Scalar = str | int | float | bool

_VIEWS = define(
    Span={"attributes": (9, "map")},
    Event={"time": (1, "fixed64"), "name": (2, "bytes"), "attributes": (3, "map")},
    Resource={"attributes": (1, "map")},
    Value={"text": (1, "bytes"), "flag": (2, "bool"), "whole": (3, "int64"), "real": (4, "double")},
)
SpanAttributes, EventView, ResourceAttributes = (_VIEWS[n] for n in ("Span", "Event", "Resource"))
_Value = _VIEWS["Value"]
_LONGEST_CACHED = 128


def mentions(data: bytes, needles: Iterable[bytes]) -> bool:
    """Whether any of these keys could be in `data`. SIMD makes this far cheaper than parsing."""
    return any(stringzilla.contains(data, needle) for needle in needles)


def look_up(attributes: Any, keys: Iterable[str]) -> dict[str, Scalar | None]:
    """Those of `keys` that a parsed attribute map has. A value that is no scalar is None."""
    return {
        key: (_cached_scalar if len(raw := attributes[key]) <= _LONGEST_CACHED else _scalar)(raw)
        for key in keys
        if key in attributes
    }


def attribute_map(view: Any, message: bytes) -> Any:
    """A damaged attribute hides the others of its span, but it does not stop the span."""
    try:
        return view.FromString(message).attributes
    except DecodeError:
        return {}


def encode_attributes(attributes: Mapping[str, str | int]) -> bytes:
    """Bytes that add these attributes to any encoded span that they are appended to."""
    encoded = (SpanAttributes(attributes={key: _encode(v)}) for key, v in attributes.items())
    return b"".join([message.SerializeToString() for message in encoded])


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _encode(value: str | int) -> Any:
    if isinstance(value, str):
        return _Value(text=value.encode(errors="replace")).SerializeToString()
    return _Value(**{"flag" if isinstance(value, bool) else "whole": value}).SerializeToString()


def _scalar(raw: bytes) -> Scalar | None:
    try:
        fields = _Value.FromString(raw).ListFields()
    except DecodeError:
        return None
    value: Scalar | bytes | None = fields[0][1] if fields else None
    return text(value) if isinstance(value, bytes) else value


_cached_scalar = lru_cache(maxsize=4096)(_scalar)
