"""Looking up a few attributes on the wire, and writing gapline's own."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress, count, repeat
from typing import Any

import stringzilla
from google.protobuf.message import DecodeError

from gapline.otlp.schema import define

Scalar = str | int | float | bool

_VIEWS = define(
    Span={"attributes": (9, "map")},
    Event={"time": (1, "fixed64"), "name": (2, "bytes"), "attributes": (3, "map")},
    Values={"text": (1, "repeated bytes"), "whole": (3, "repeated int64")},
    Written={"attributes": (9, "repeated Pair")},
    Pair={"key": (1, "string"), "value": (2, "Value")},
    Resource={"attributes": (1, "map")},
    Value={"text": (1, "bytes"), "flag": (2, "bool"), "whole": (3, "int64"), "real": (4, "double")},
)
SpanAttributes, EventView, ResourceAttributes = (_VIEWS[n] for n in ("Span", "Event", "Resource"))
_Value = _VIEWS["Value"]
_LONGEST_CACHED = 128


def mentions(data: bytes, needles: Iterable[bytes]) -> bool:
    """Whether any of these keys could be in `data`. SIMD makes this far cheaper than parsing."""
    return any(map(stringzilla.contains, repeat(data), needles))


def mentioning(messages: Sequence[bytes], needles: Iterable[bytes]) -> set[int]:
    """The positions of the messages that could have any of these keys."""
    found: set[int] = set()
    for needle in needles:
        if len(found) < len(messages):
            found.update(compress(count(), map(stringzilla.contains, messages, repeat(needle))))
    return found


def scalars(values: list[bytes]) -> Sequence[Scalar | None]:
    """Decode encoded AnyValues, in one parse if they are all of one type."""
    with contextlib.suppress(DecodeError):
        merged = _VIEWS["Values"].FromString(b"".join(values))
        if len(merged.whole) == len(values):
            return list(merged.whole[:])
        if len(merged.text) == len(values):
            return [value.decode("utf-8", "replace") for value in merged.text[:]]
    return list(map(_scalar, values))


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
    span = _VIEWS["Written"]()
    for key, value in attributes.items():
        written = span.attributes.add(key=key).value
        if isinstance(value, str):
            written.text = value.encode(errors="replace")
        elif isinstance(value, bool):
            written.flag = value
        else:
            written.whole = value
    return bytes(span.SerializeToString())


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _scalar(raw: bytes) -> Scalar | None:
    try:
        fields = _Value.FromString(raw).ListFields()
    except DecodeError:
        return None
    value: Scalar | bytes | None = fields[0][1] if fields else None
    return text(value) if isinstance(value, bytes) else value


_cached_scalar = lru_cache(maxsize=4096)(_scalar)
