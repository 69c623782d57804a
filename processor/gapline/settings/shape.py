"""What the settings model allows at a key, read from its type annotations."""

from collections.abc import Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, SecretBytes, SecretStr

Key = tuple[str | int, ...]
"""The way to a value, such as `("rules", "keep", 0, "name")`."""


def dotted(key: Key) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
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
    def holds_secret(self) -> bool:
        inner = [*self.fields.values(), *(each for t in self._types for each in get_args(t))]
        return any(t in (SecretStr, SecretBytes) for t in self._types) or any(
            Shape(annotation).holds_secret for annotation in inner
        )
