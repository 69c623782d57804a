"""Partial protobuf schemas, so that the C parser reads only what is asked for.

A field that a schema leaves out stays in the message as unknown bytes and is written back as it
came. Declaring a repeated message as a single one makes the parser merge its occurrences, which
gathers a field of many messages into one list.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def define(**messages: dict[str, tuple[int, str]]) -> dict[str, Any]:
    """Build message classes from `Name={"field": (number, "bytes" | "repeated Other" | ...)}`.

    "map" reads OTLP's repeated KeyValue as a dict from key to the bytes of its AnyValue.
    """
    file = descriptor_pb2.FileDescriptorProto(name="view.proto", package="view", syntax="proto2")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declaration) in fields.items():
            *repeated, kind = declaration.split()
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if kind == "map":
                entry = message.nested_type.add(name=f"{field_name.title()}Entry")
                entry.options.map_entry = True
                entry.field.add(name="key", number=1, type=_Field.TYPE_STRING)
                entry.field.add(name="value", number=2, type=_Field.TYPE_BYTES)
                field.label, field.type = _Field.LABEL_REPEATED, _Field.TYPE_MESSAGE
                field.type_name = f".view.{name}.{entry.name}"
            elif kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".view.{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"view.{name}"))
        for name in messages
    }
