"""How each field is written in JSON and in protobuf, read off the installed OTLP descriptors."""

from typing import Any, Final, final

from google.protobuf.descriptor import FieldDescriptor as Field
from mypy_extensions import i64

from gapline.otlp.framing import LENGTH_DELIMITED
from gapline.otlp.json.fields import ID_SIZES, NESTING_FIELDS, fields_by_key, is_repeated

# A field's form. Those up to PACKED have a length before their content.
MESSAGE: Final = 0
TEXT: Final = 1
ID: Final = 2
BYTES: Final = 3
PACKED: Final = 4
VARINT: Final = 5
ZIGZAG: Final = 6
ENUM: Final = 7
BOOL: Final = 8
FIXED32: Final = 9
FIXED64: Final = 10
DOUBLE: Final = 11

_INT32: Final = range(-(2**31), 2**31)
_INT64: Final = range(-(2**63), 2**63)
_NO_RANGE: Final = range(0)
# For each type of field: its form, its wire type, and the numbers that it can hold.
_TYPES: Final[dict[int, tuple[int, int, range]]] = {
    Field.TYPE_MESSAGE: (MESSAGE, LENGTH_DELIMITED, _NO_RANGE),
    Field.TYPE_STRING: (TEXT, LENGTH_DELIMITED, _NO_RANGE),
    Field.TYPE_BYTES: (BYTES, LENGTH_DELIMITED, _NO_RANGE),
    Field.TYPE_BOOL: (BOOL, 0, _NO_RANGE),
    Field.TYPE_DOUBLE: (DOUBLE, 1, _NO_RANGE),
    Field.TYPE_ENUM: (ENUM, 0, _INT32),
    Field.TYPE_INT32: (VARINT, 0, _INT32),
    Field.TYPE_INT64: (VARINT, 0, _INT64),
    Field.TYPE_UINT32: (VARINT, 0, range(2**32)),
    Field.TYPE_UINT64: (VARINT, 0, range(2**64)),
    Field.TYPE_SINT32: (ZIGZAG, 0, _INT32),
    Field.TYPE_SINT64: (ZIGZAG, 0, _INT64),
    Field.TYPE_FIXED32: (FIXED32, 5, range(2**32)),
    Field.TYPE_FIXED64: (FIXED64, 1, range(2**64)),
    Field.TYPE_SFIXED32: (FIXED32, 5, _INT32),
    Field.TYPE_SFIXED64: (FIXED64, 1, _INT64),
}


@final
class Layout:
    """Of one field."""

    def __init__(self, field: Any) -> None:
        form, wire_type, numbers = _TYPES[field.type]
        self.field = field
        self.key: Final[bytes] = b'"%b":' % field.json_name.encode()
        self.number: i64 = field.number
        self.wire_type: i64 = wire_type
        self.form: i64 = ID if field.name in ID_SIZES else form
        self.tag: i64 = field.number << 3 | wire_type
        self.lowest, self.beyond = numbers.start, numbers.stop
        self.is_wide = numbers.stop > 2**32
        self.is_optional: bool = field.has_presence  # so that its default is a value like any other
        oneof = field.containing_oneof
        self.has_rivals = oneof is not None and len(oneof.fields) > 1
        self.id_size = ID_SIZES.get(field.name, 0)
        self.is_repeated = is_repeated(field)
        self.is_nesting: bool = field.name in NESTING_FIELDS
        self.packed_tag: i64 = 0
        """Numbers in a list share this tag, and have none of their own."""
        if self.is_repeated and form > PACKED:
            self.packed_tag, self.tag = field.number << 3 | LENGTH_DELIMITED, 0
        self.members: Final = layouts_of(field.message_type) if form == MESSAGE else {}
        self.numbered: Final = numbered_layouts_of(field.message_type) if form == MESSAGE else []
        self.names = _names_of(field.enum_type) if form == ENUM else {}
        # JavaScript writes any whole number as an intValue, even 1e21. Those become doubles.
        self.otherwise: Layout | None = None
        if field.name == "int_value":
            self.otherwise = Layout(field.containing_type.fields_by_name["double_value"])


_by_key: Final[dict[str, dict[str, Layout]]] = {}
_by_number: Final[dict[str, list[Layout | None]]] = {}


def layouts_of(message: Any) -> dict[str, Layout]:
    """By every JSON key that may stand for a field."""
    _lay_out(message)
    return _by_key[message.full_name]


def numbered_layouts_of(message: Any) -> list[Layout | None]:
    _lay_out(message)
    return _by_number[message.full_name]


def _lay_out(message: Any) -> None:
    if message.full_name in _by_key:
        return
    # Registered before its fields are, since values hold values.
    by_key = _by_key[message.full_name] = {}
    size = max(message.fields_by_number, default=0) + 1
    by_number = _by_number[message.full_name] = [None] * size
    for key, field in fields_by_key(message).items():
        by_key[key] = by_number[field.number] = by_number[field.number] or Layout(field)


def _names_of(enum: Any) -> dict[str, int]:
    """Both "STATUS_CODE_ERROR" and "ERROR"."""
    prefix = enum.values[0].name.rpartition("_")[0] + "_"
    return {
        name: member.number
        for member in enum.values
        for name in (member.name, member.name.removeprefix(prefix))
    }
