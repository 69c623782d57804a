"""Places: where in a span's attributes a convention keeps a fact."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

Attributes = Mapping[str, object]


class Place(NamedTuple):
    key: str
    path: tuple[str, ...]  # into the JSON that the attribute holds; empty for the value itself

    def read(self, attributes: Attributes) -> object:
        value = attributes.get(self.key)
        if not self.path or value is None:
            return value
        if isinstance(value, str):
            # The text may be a whole prompt, and searching is far cheaper than parsing.
            if f'"{self.path[-1]}"' not in value:
                return None
            value = unpack(value)
        for field in self.path:
            value = value.get(field) if isinstance(value, Mapping) else None
        return value


def places(spellings: Iterable[str]) -> tuple[Place, ...]:
    parts = (spelling.partition("#") for spelling in dict.fromkeys(spellings))
    return tuple(Place(key, tuple(path.split(".")) if path else ()) for key, _, path in parts)


def unpack(value: object) -> object:
    """The object or array that a text spells in JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value[:64].lstrip().startswith(("{", "[")):
        try:
            return msgspec.json.decode(value)
        except (ValueError, RecursionError):
            return value
    return value


def first_text(candidates: tuple[Place, ...], attributes: Attributes) -> str | None:
    for place in candidates:
        if place.key in attributes:
            value = place.read(attributes)
            if isinstance(value, str | int | float) and value != "":
                return str(value)
    return None


def first_count(candidates: tuple[Place, ...], attributes: Attributes) -> int | None:
    for place in candidates:
        if place.key in attributes:
            value = place.read(attributes)
            if isinstance(value, str) and value.isdecimal() and len(value) < 16:
                return int(value)
            # The bound keeps sums inside a receipt's 64-bit attribute.
            if isinstance(value, int | float) and 0 <= value < 1e15 and value is not True:
                return int(value)
    return None
