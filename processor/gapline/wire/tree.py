"""Opening an encoded span into nodes, and encoding it again. Unknown fields stay as they are."""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64

from gapline.content.node import ATTRIBUTE, DEEPEST, ELEMENT, EVENT, LINK, ROOT, STATUS, Node
from gapline.conventions import kind
from gapline.otlp.framing import MalformedError, field_at, framed, header
from gapline.wire import tags
from gapline.wire.attributes import scalar

# By role: the tag of a node in a span, that of its attributes, and those that it is read from.
_TAGS: Final = {
    ATTRIBUTE: tags.ATTRIBUTE,
    EVENT: tags.EVENT,
    LINK: tags.LINK,
    STATUS: tags.STATUS,
}
_CHILD_TAGS: Final = {EVENT: tags.EVENT_ATTRIBUTE, LINK: tags.LINK_ATTRIBUTE}
_READ: Final[dict[int, tuple[int, ...]]] = {
    ROOT: (tags.ATTRIBUTE, tags.EVENT, tags.LINK, tags.STATUS),
    ATTRIBUTE: (tags.KEY,),
    EVENT: (tags.EVENT_TIME, tags.EVENT_NAME, tags.EVENT_ATTRIBUTE),
    LINK: (tags.LINK_ATTRIBUTE,),
    STATUS: (tags.STATUS_MESSAGE,),
}


def open_span(payload: bytes, event_traits: list[int] | None = None) -> Node:
    """Fragments, which are many and small, stay closed if `event_traits` points them out."""
    span = Node(ROOT, b"")
    span.source, span.end, span.children = payload, len(payload), []
    opener = _Opener(payload)
    at: i64 = 0
    events: i64 = 0
    while at < span.end:
        tag, start, at = field_at(payload, at, span.end)
        if tag == tags.EVENT:
            traits = event_traits[events] if event_traits is not None else 0
            span.children.append(opener.event(start, at, traits))
            events += 1
        elif tag in (tags.ATTRIBUTE, tags.LINK, tags.STATUS):
            role = ATTRIBUTE if tag == tags.ATTRIBUTE else LINK if tag == tags.LINK else STATUS
            span.children.append(opener.open(role, start, at, 0))
    return span


def open_value(role: i64, content: bytes) -> Node:
    """An attribute, or as an ELEMENT a bare value."""
    return _Opener(content).open(role, 0, len(content), 0)


def close_span(span: Node) -> bytes:
    parts = [_unread_fields(span)]
    for child in span.children:
        content = _encoded(child)
        parts += (header(_TAGS[child.role], len(content)), content)
    return b"".join(parts)


@final
class _Opener:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def event(self, start: i64, end: i64, traits: i64) -> Node:
        if traits & kind.FRAGMENT and end - start < 256:
            node = self._closed(EVENT, start, end)
        else:
            node = self.open(EVENT, start, end, 0)
        node.traits = traits
        return node

    def open(self, role: i64, start: i64, end: i64, depth: i64) -> Node:
        node = self._closed(role, start, end)
        node.is_exact = True
        try:
            if role == ELEMENT:
                self._read_value(node, start, end, depth)
            else:
                self._read_fields(node, depth)
        except MalformedError:
            return self._closed(role, start, end)
        return node

    def _closed(self, role: i64, start: i64, end: i64) -> Node:
        node = Node(role, b"")
        node.source, node.start, node.end, node.is_exact = self._data, start, end, False
        return node

    def _read_fields(self, node: Node, depth: i64) -> None:
        data, role, end = self._data, node.role, node.end
        at, has_value = node.start, False
        if role in (EVENT, LINK):
            node.children = []
        while at < end:
            tag, start, at = field_at(data, at, end)
            if role == EVENT and tag == tags.EVENT_TIME:
                node.time = read_i64_le(data, start)
            elif tag == (tags.EVENT_NAME if role == EVENT else tags.KEY) and role <= EVENT:
                node.key = data[start:at]
            elif role == ATTRIBUTE and tag == tags.VALUE:
                if has_value:
                    raise MalformedError("an attribute has two values")
                has_value = True
                self._read_value(node, start, at, depth)
            elif role == STATUS and tag == tags.STATUS_MESSAGE:
                node.text = data[start:at]
            elif role in (EVENT, LINK) and tag == _CHILD_TAGS[role]:
                node.children.append(self.open(ATTRIBUTE, start, at, depth))
            else:
                node.is_exact = False
        node.is_exact &= has_value or role != ATTRIBUTE

    def _read_value(self, node: Node, start: i64, end: i64, depth: i64) -> None:
        """One that has anything but a single known field stays closed."""
        tag, content, stop = i64(0), end, end
        if start < end:
            tag, content, stop = field_at(self._data, start, end)
        if tag not in (tags.STRING, tags.ARRAY, tags.MAP):
            node.scalar = scalar(self._data, start, end)
            node.is_exact &= node.scalar is not None
        elif stop != end or depth >= DEEPEST:
            node.is_exact = False
        elif tag == tags.STRING:
            node.text = self._data[content:end]
        else:
            self._read_children(node, tag == tags.MAP, content, end, depth + 1)

    def _read_children(self, node: Node, is_map: bool, at: i64, end: i64, depth: i64) -> None:
        children: list[Node] = []
        while at < end:
            tag, start, at = field_at(self._data, at, end)
            if tag != tags.ELEMENT:
                node.is_exact = False
                return
            children.append(self.open(ATTRIBUTE if is_map else ELEMENT, start, at, depth))
            if not is_map and children[0].scalar is not None:  # such as an embedding
                node.is_exact = False
                return
        node.children, node.is_map = children, is_map


def _encoded(node: Node) -> bytes:
    if not node.is_changed:
        data: bytes = node.source
        return data[node.start : node.end]
    if node.role == ELEMENT:
        return _value(node)
    writer = BytesWriter()
    if node.role == ATTRIBUTE:
        writer.write(framed(tags.KEY, node.key))
        if _has_new_value(node):
            value = _value(node)
            writer.write(header(tags.VALUE, len(value)))
            writer.write(value)
    elif node.role == STATUS:
        writer.write(framed(tags.STATUS_MESSAGE, node.text or b""))
    else:
        if node.role == EVENT:
            writer.append(tags.EVENT_TIME)
            write_i64_le(writer, node.time)
            writer.write(framed(tags.EVENT_NAME, node.key))
        for child in node.children:
            writer.write(framed(_CHILD_TAGS[node.role], _encoded(child)))
    writer.write(_unread_fields(node))
    return writer.getvalue()


def _has_new_value(node: Node) -> bool:
    return node.source is None or node.text is not None or bool(node.children)


def _value(node: Node) -> bytes:
    if node.text is not None:
        return framed(tags.STRING, node.text)
    if node.children:
        elements = b"".join([framed(tags.ELEMENT, _encoded(child)) for child in node.children])
        return framed(tags.MAP if node.is_map else tags.ARRAY, elements)
    if node.source is None and isinstance(node.scalar, int):
        return header(tags.INT, node.scalar)
    data: bytes = node.source
    return data[node.start : node.end]


def _unread_fields(node: Node) -> bytes:
    if node.source is None:
        return b""
    data: bytes = node.source
    at, parts, read = node.start, list[bytes](), _READ[node.role]
    while at < node.end:
        tag, _, stop = field_at(data, at, node.end)
        is_rewritten = node.role == ATTRIBUTE and tag == tags.VALUE and _has_new_value(node)
        if not (is_rewritten or int(tag) in read):
            parts.append(data[at:stop])
        at = stop
    return b"".join(parts)
