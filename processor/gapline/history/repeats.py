"""Sending a conversation once where each message is a log record.

    turn 1   system  user  choice
    turn 2   "2 earlier messages"  assistant  tool  choice
    turn 3   "4 earlier messages"  assistant  tool  choice

A record has no id to point to. So a reference lists a digest of each message that it stands for,
and any record with that digest can restore it. Losing one record then costs one message.
"""

from base64 import b64decode, b64encode
from itertools import accumulate, pairwise
from typing import Final, final

from mypy_extensions import i64

from gapline import marks
from gapline.content.node import Node
from gapline.fingerprints import combine, fingerprint_of
from gapline.hashtable import ABSENT, HashTable
from gapline.history import references
from gapline.history.items import digest_of_node
from gapline.history.memory import MOST_BYTES
from gapline.history.references import MOST_REPEATED, Repeats

# What gapline adds to a record, and so no part of its message.
MARKS: Final = [key.encode() for key in (marks.ORDINAL, marks.UPSTREAM_ORDINAL, marks.RUN_ID)]
_DIGEST_BYTES: Final = 8
_DIGEST_BITS: Final = 2**62 - 1


@final
class Message:
    """A record, as far as it is not in its digest, its resource, its scope or its trace id."""

    def __init__(self, digest: i64, span_id: bytes, flags: i64, time: i64, observed: i64) -> None:
        self.digest = digest
        self.span_id = span_id
        self.flags = flags
        self.time = time
        self.observed = observed


def digest_of_message(name: bytes, severity: i64, level: bytes, nodes: list[Node]) -> i64:
    """`nodes` are its attributes, in any order, and any body. 0 if it could not be restored.

    It is written into references, so it must never change.
    """
    total = combine(combine(fingerprint_of(name), severity & 0xFFFFFFFF), fingerprint_of(level))
    for node in nodes:
        if node.key not in MARKS:
            digest = digest_of_node(node, 0)
            if not digest:
                return 0
            total = total + digest & _DIGEST_BITS
    return total | 1


@final
class SentMessages:
    """One run's. When it is full it starts afresh, and each message is sent whole once more."""

    def __init__(self) -> None:
        self.digests = HashTable(1)

    def has_seen(self, message: Message, route: str) -> bool:
        """If not, it has from now on. A reference is of no use in another route's back end."""
        key = message.digest ^ fingerprint_of(route.encode())
        if self.digests.find(key) != ABSENT:
            return True
        if self.digests.memory() >= MOST_BYTES:
            self.digests = HashTable(1)
        self.digests.add(key)
        return False


@final
class Repetition:
    """The payload of a reference record: consecutive messages of one span that have left before."""

    def __init__(self, first: Message, context: dict[str, str | int]) -> None:
        self.messages = [first]
        self._context = context

    def add(self, message: Message) -> bool:
        """False if it needs a reference of its own."""
        first = self.messages[0]
        fits = message.span_id == first.span_id and message.flags == first.flags
        if fits := fits and len(self.messages) < MOST_REPEATED:
            self.messages.append(message)
        return fits

    def note(self) -> str:
        count = len(self.messages)
        return marks.REPEAT_NOTE.format(count, "message" if count == 1 else "messages")

    def attributes(self) -> dict[str, str | int]:
        digests = [int(each.digest).to_bytes(_DIGEST_BYTES, "big") for each in self.messages]
        repeats = Repeats(
            version=1,
            digests=b64encode(b"".join(digests)).decode(),
            times=_steps([int(each.time) for each in self.messages]),
            observed=_steps([int(each.observed) for each in self.messages]),
        )
        encoded = references.encode_repeats(repeats).decode()
        return {**self._context, marks.FOLDED_EVENTS: len(digests), marks.REPEATS: encoded}


def repeated_in(attribute: bytes, own: Message) -> list[Message] | None:
    """What a reference record stands for. None if it is damaged, or is of a later version."""
    repeats = references.decode_repeats(attribute)
    if repeats is None:
        return None
    try:
        packed = b64decode(repeats.digests, validate=True)
    except ValueError:
        return None
    starts = range(0, len(packed), _DIGEST_BYTES)
    digests = [int.from_bytes(packed[at : at + _DIGEST_BYTES], "big") for at in starts]
    unchanging = [0] * (len(digests) - 1)
    times = list(accumulate([int(own.time), *(repeats.times or unchanging)]))
    observed = list(accumulate([int(own.observed), *(repeats.observed or unchanging)]))
    if not len(digests) == len(times) == len(observed) <= MOST_REPEATED:
        return None
    if not all(-(2**63) <= number < 2**63 for number in (*digests, *times, *observed)):
        return None
    return [
        Message(digest, own.span_id, own.flags, times[at], observed[at])
        for at, digest in enumerate(digests)
    ]


def _steps(times: list[int]) -> list[int]:
    steps = [later - earlier for earlier, later in pairwise(times)]
    return steps if any(steps) else []
