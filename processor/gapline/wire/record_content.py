"""Opening a log record as a message, and encoding the records that gapline makes."""

from typing import Final

from librt.strings import BytesWriter, read_i32_le, read_i64_le, write_i32_le, write_i64_le
from mypy_extensions import i32, i64

from gapline import marks
from gapline.budget.item import Item, Synthetic
from gapline.content.node import ATTRIBUTE, ELEMENT, Node
from gapline.conventions.table import EVENT_NAME
from gapline.history.repeats import MARKS, Message, Repetition, digest_of_message
from gapline.otlp.framing import MalformedError, content_of, fields, framed, header, varint_at
from gapline.wire import tags
from gapline.wire.attributes import encode_attribute, key_of
from gapline.wire.tree import open_value

_INFO: Final = 9
_TRACE_ID_BYTES: Final = 16
_OF_MESSAGE: Final = [tags.SEVERITY, tags.SEVERITY_TEXT, tags.BODY, tags.RECORD_NAME]


def read_message(record: bytes) -> Message | None:
    """None if it is malformed. The digest is 0 if another like it could not restore it."""
    try:
        return _read_message(record)
    except MalformedError:
        return None


def _read_message(record: bytes) -> Message:
    message, nodes, is_exact = Message(0, b"", 0, 0, 0), list[Node](), True
    name = level = b""
    severity: i64 = 0
    for field in fields(record):
        tag, content = field.tag, field.content()
        if tag == tags.RECORD_ATTRIBUTE:
            nodes.append(open_value(ATTRIBUTE, content))
        elif tag == tags.BODY:
            nodes += [open_value(ELEMENT, content)] if content else []
        elif tag == tags.RECORD_NAME:
            name = content
        elif tag == tags.SEVERITY_TEXT:
            level = content
        elif tag == tags.SEVERITY:
            severity = varint_at(content, 0, len(content))[0]
        elif tag == tags.RECORD_SPAN_ID:
            message.span_id = content
        elif tag == tags.RECORD_FLAGS:
            message.flags = i64(read_i32_le(content, 0))
        elif tag == tags.RECORD_TIME:
            message.time = read_i64_le(content, 0)
        elif tag == tags.OBSERVED_TIME:
            message.observed = read_i64_le(content, 0)
        elif tag == tags.RECORD_TRACE_ID:
            is_exact &= len(content) in (0, _TRACE_ID_BYTES)
        else:
            is_exact &= tag == tags.DROPPED_ATTRIBUTES and content == b"\0"
    message.digest = digest_of_message(name, severity, level, nodes) if is_exact else 0
    return message


def attribute_text(record: bytes, key: bytes) -> bytes | None:
    """Empty if it is there and is no text."""
    for field in fields(record):
        if field.tag == tags.RECORD_ATTRIBUTE and key_of(field.content()) == key:
            return open_value(ATTRIBUTE, field.content()).text or b""
    return None


def restore(source: bytes, reference: bytes, message: Message, is_first: bool) -> bytes:
    """The source's message in the reference's place. Only the first takes over its ordinal."""
    kept = MARKS if is_first else [marks.RUN_ID.encode()]
    parts = [
        field.whole()
        for field in fields(source)
        if field.tag in _OF_MESSAGE
        or (field.tag == tags.RECORD_ATTRIBUTE and key_of(field.content()) not in MARKS)
    ]
    parts += [
        field.whole()
        for field in fields(reference)
        if field.tag == tags.RECORD_ATTRIBUTE and key_of(field.content()) in kept
    ]
    return b"".join(parts) + _place(content_of(reference, tags.RECORD_TRACE_ID), message)


def encode_receipt(item: Item, receipt: Synthetic) -> bytes:
    text = str(receipt.attributes[marks.SUMMARY])
    return _encode(item, text, receipt.attributes, Message(0, b"", 0, item.end, item.end))


def encode_reference(item: Item, repetition: Repetition) -> bytes:
    return _encode(item, repetition.note(), repetition.attributes(), repetition.messages[0])


def _encode(item: Item, text: str, attributes: dict[str, str | int], place: Message) -> bytes:
    """Stores differ in which of the two places for a name they can search, so it is in both."""
    parts = [
        _place(item.trace_id, place),
        header(tags.SEVERITY, _INFO),
        framed(tags.SEVERITY_TEXT, b"INFO"),
        framed(tags.BODY, framed(tags.STRING, text.encode(errors="replace"))),
        framed(tags.RECORD_NAME, item.name.text),
        encode_attribute(EVENT_NAME, item.name.text.decode(), tags.RECORD_ATTRIBUTE),
    ]
    parts += [encode_attribute(k, value, tags.RECORD_ATTRIBUTE) for k, value in attributes.items()]
    return b"".join(parts)


def _place(trace_id: bytes, message: Message) -> bytes:
    writer = BytesWriter()
    if message.time:
        writer.append(tags.RECORD_TIME)
        write_i64_le(writer, message.time)
    if message.flags:
        writer.append(tags.RECORD_FLAGS)
        write_i32_le(writer, i32(message.flags))
    if trace_id:
        writer.write(framed(tags.RECORD_TRACE_ID, trace_id))
    if message.span_id:
        writer.write(framed(tags.RECORD_SPAN_ID, message.span_id))
    if message.observed:
        writer.append(tags.OBSERVED_TIME)
        write_i64_le(writer, message.observed)
    return writer.getvalue()
