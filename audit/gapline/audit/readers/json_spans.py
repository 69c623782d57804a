"""What the readers of spans in JSON other than OTLP have in common."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from gapline.audit.model import SpanDetail
from gapline.audit.store import Store
from gapline.audit.times import iso_nanos
from gapline.errors import BadInputError
from gapline.otlp.json import parse_json

T = TypeVar("T")

STATUS_CODES = {"OK": 1, "ERROR": 2}


class JsonSpan(msgspec.Struct, gc=False):
    """A span kept as the JSON documents that it came in."""

    store: Store
    offset: int
    size: int
    detail_of: Callable[..., SpanDetail]  # takes the documents

    @classmethod
    def keep(
        cls, store: Store, documents: Sequence[bytes], detail_of: Callable[..., SpanDetail]
    ) -> "JsonSpan":
        # A line end in JSON is only ever white space.
        data = b"\n".join(document.replace(b"\n", b" ") for document in documents)
        return cls(store, store.put(data), len(data), detail_of)

    def detail(self) -> SpanDetail:
        return self.detail_of(*map(parse_json, self.json_lines()))

    def json_lines(self) -> list[bytes]:
        return self.store.get(self.offset, self.size).split(b"\n")


def shaped(document: Any, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInputError(f"not {what}: {error}") from None


def nanos(iso_time: str | None) -> int | None:
    try:
        return int(iso_nanos(iso_time)) if iso_time else None
    except ValueError:
        raise BadInputError(f"{iso_time!r:.60} is not an ISO 8601 time") from None


def full_id(text: str | None, digits: int) -> str | None:
    """An id as OTLP spells it. Jaeger leaves out leading zeros, and Python writes `0x`."""
    text = (text or "").lower().removeprefix("0x")
    return text.zfill(digits) if text.strip("0") else None
