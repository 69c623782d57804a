"""What the settings model allows at a key, read from its type annotations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr

Key = tuple[str | int, ...]
"""The way to a value, such as `("rules", "keep", 0, "name")`."""


def first_word(name: str) -> str:
    """All that is safe to show of a key: in `{token:abc}`, the secret is part of it."""
    return re.split(r"[:=\s]", name.strip())[0]


def dotted(key: Key) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{first_word(part)}" for part in key)
    return "".join(parts).removeprefix(".")


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _alternatives(arguments[0])
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _alternatives(argument)
    elif annotation is not NoneType:
        yield annotation


def _is(annotation: Any, base: type) -> bool:
    kind = get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, base)


class Shape:
    """The types that may stand at one key. It is false where the model has no such key."""

    def __init__(self, *annotations: Any) -> None:
        self._types = [each for annotation in annotations for each in _alternatives(annotation)]

    def __bool__(self) -> bool:
        return bool(self._types)

    @property
    def fields(self) -> dict[str, Any]:
        return {
            field.alias or name: field.annotation
            for model in self._types
            if _is(model, BaseModel)
            for name, field in model.model_fields.items()
        }

    def at(self, *key: str | int) -> "Shape":
        if not key:
            return self
        if isinstance(key[0], int):
            inner = [each for t in self._types if _is(t, Sequence) for each in get_args(t)[:1]]
        elif key[0] in self.fields:
            inner = [self.fields[key[0]]]
        else:
            inner = [each for t in self._types if _is(t, Mapping) for each in get_args(t)[1:]]
        return Shape(*inner).at(*key[1:])

    def every_key(self) -> Iterator[Key]:
        for name, annotation in self.fields.items():
            yield (name,)
            yield from ((name, *rest) for rest in Shape(annotation).every_key())

    @property
    def takes_text_or_number(self) -> bool:
        """Whether `1` and `"1"` are different values here."""
        return str in self._types and any(kind in self._types for kind in (bool, int, float))

    @property
    def off_when_unset(self) -> bool:
        """Whether this is a secret or a section such as `tls`, which does nothing until filled."""
        return any(
            kind is SecretStr
            or (_is(kind, BaseModel) and any(f.is_required() for f in kind.model_fields.values()))
            for kind in self._types
        )

    @property
    def holds_secret(self) -> bool:
        inner = [*self.fields.values(), *(each for t in self._types for each in get_args(t))]
        return SecretStr in self._types or any(
            Shape(annotation).holds_secret for annotation in inner
        )
