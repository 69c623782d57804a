"""Attributes from JSON to wire bytes.

They are most of any request. So they are parsed to structs, which cost half as much as dicts, and
framed in one loop that looks up all that precedes a value by the key and the value's size.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict

from gapline.otlp.json.fields import fields_by_key
from gapline.otlp.json.scalars import LENGTH_DELIMITED, Encoder, scalar_encoder, tag_of
from gapline.otlp.memo import short_memo
from gapline.otlp.wire import VARINT


def value_field(key_value: Any) -> Any:
    return key_value.fields_by_name["value"]


@cache
def attribute_struct(key_value: Any) -> Any:
    """The type to parse a KeyValue to. Its value has a member for each kind, in each spelling."""
    kinds = fields_by_key(value_field(key_value).message_type)
    value = msgspec.defstruct("Value", [(kind, Any, None) for kind in kinds], gc=False)
    members: list[Any] = [("key", str, ""), ("value", value | None, None)]
    # Only profiles use the other fields. A request that sets one goes to the lenient parser.
    others = sorted(fields_by_key(key_value).keys() - {"key", "value"})
    members += [(key, Literal[0], 0) for key in others]
    return msgspec.defstruct("Attribute", members, gc=False)


def as_dict(attribute: Any) -> dict[str, Any]:
    return {"key": attribute.key, "value": attribute.value and asdict(attribute.value)}


def struct_encoder(field: Any, value_encoders: Mapping[str, Encoder]) -> Encoder:
    """The encoder of a list of attribute structs. It raises on one that has no value."""
    key_value = field.message_type
    any_value = value_field(key_value).message_type
    tag = tag_of(field, LENGTH_DELIMITED)
    value_tag = tag_of(value_field(key_value), LENGTH_DELIMITED)
    string_tag = tag_of(any_value.fields_by_name["string_value"], LENGTH_DELIMITED)
    encode_key = scalar_encoder(key_value.fields_by_name["key"])
    encode_int = value_encoders["intValue"]
    kinds = sorted(fields_by_key(any_value), key=lambda kind: "_" in kind)  # camelCase first

    def lead_in(key: str, size: int, opening: bytes = b"") -> bytes:
        """All that precedes the last `size` bytes of an attribute."""
        head = encode_key(key) + value_tag + VARINT[len(opening) + size] + opening
        return tag + VARINT[len(head) + size] + head

    def size_of_key(key_and_size: tuple[str, int]) -> int:
        return len(key_and_size[0])

    before_value = short_memo(lambda pair: lead_in(*pair), size_of_key)
    before_text = short_memo(lambda pair: lead_in(*pair, string_tag + VARINT[pair[1]]), size_of_key)

    def encode_other(value: Any) -> bytes:
        for kind in kinds:
            if (content := getattr(value, kind)) is not None:
                return value_encoders[kind](content)
        return b""

    def encode(attributes: list[Any]) -> bytes:
        parts = []
        for attribute in attributes:
            value = attribute.value
            if (text := value.stringValue) is not None:
                body = text.encode()
                parts.append(before_text[attribute.key, len(body)])
            else:
                number = value.intValue
                body = encode_other(value) if number is None else encode_int(number)
                parts.append(before_value[attribute.key, len(body)])
            parts.append(body)
        return b"".join(parts)

    return encode
