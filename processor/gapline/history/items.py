"""The items of a listing as pieces: their digests, and the item that stands in for some."""

from itertools import accumulate, pairwise
from typing import Final

from mypy_extensions import i64

from gapline import marks
from gapline.content import messages, syntax
from gapline.content.listing import ARRAY, EVENTS, Listing
from gapline.content.node import ATTRIBUTE, ELEMENT, EVENT, Node, new_node
from gapline.fingerprints import combine, fingerprint, fingerprint_of
from gapline.history.sequence import digest_of

_MESSAGE_EVENT: Final = b"gen_ai.user.message"
_ROLE: Final = b".role"
_CHAT: Final = messages.shape_of({"role": "user"})
_SHORT_TEXT: Final = 128
_DIGEST_BITS: Final = 2**62 - 1


def digest_of_item(listing: Listing, item: list[Node]) -> i64:
    """0 if it could not be restored. The order of attributes makes no difference, nor a time."""
    total: i64 = 0
    for node in item:
        digest = digest_of_node(node, listing.own_key_start(node))
        if not digest:
            return 0
        total = total + digest & _DIGEST_BITS
    return total | 1


def shape_of_items(listing: Listing) -> i64:
    if listing.form == EVENTS:
        return _CHAT
    if listing.form == ARRAY:
        return messages.shape_of(listing.items[0][0].plain())
    return _CHAT if _role_key(listing) is not None else messages.TEXT


def placeholder(listing: Listing, shape: i64, items: list[list[Node]], words: str) -> list[Node]:
    if listing.form == ARRAY:
        return [new_node(ELEMENT, b"", messages.in_shape(shape, words))]
    if listing.form == EVENTS:
        return [_event_for([item[0].time for item in items], words)]
    role = _role_key(listing)
    if role is not None:
        content = role.removesuffix(_ROLE) + b".content"
        return [new_node(ATTRIBUTE, role, "user"), new_node(ATTRIBUTE, content, words)]
    longest = max(items[0], key=lambda node: node.least_size())
    text = longest.text or b""
    if syntax.opens_json(text, 0, len(text), 0):
        words = messages.in_json(messages.OBJECT, words).decode()
    return [new_node(ATTRIBUTE, longest.key[listing.own_key_start(longest) :], words)]


def times_in(event: Node) -> list[int]:
    """Of the events that a placeholder stands for. Empty if it does not say."""
    steps = event.attribute(marks.FOLDED_TIMES.encode())
    try:
        text = steps.text or b"" if steps is not None else b""
        times = list(accumulate([int(event.time), *map(int, text.split())]))
    except ValueError:
        return []
    return times if all(-(2**63) <= time < 2**63 for time in times) else []


def _event_for(times: list[int], words: str) -> Node:
    steps = " ".join([str(later - earlier) for earlier, later in pairwise(times)])
    facts = {"content": words, marks.FOLDED_EVENTS: len(times), marks.FOLDED_TIMES: steps}
    event = new_node(EVENT, _MESSAGE_EVENT, facts)
    event.is_map, event.time = False, times[0]
    return event


def _role_key(listing: Listing) -> bytes | None:
    for item in listing.items:
        for node in item:
            if node.key.endswith(_ROLE):
                return node.key[listing.own_key_start(node) :]
    return None


def digest_of_node(node: Node, key_start: i64) -> i64:
    if not node.is_exact:
        return 0
    text = node.text
    if text is not None:
        value = fingerprint_of(text) if len(text) < _SHORT_TEXT else digest_of(text)
    elif node.scalar is not None:
        value = combine(1, fingerprint_of(repr(node.scalar).encode()))
    else:
        value = 2 if node.is_map else 3
        for child in node.children:
            inner = digest_of_node(child, 0)
            if not inner:
                return 0
            value = combine(value, inner) if child.role == ELEMENT else value + inner & _DIGEST_BITS
    return combine(fingerprint(node.key, key_start, len(node.key)), value) | 1
