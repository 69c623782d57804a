"""The attribute keys that the classifier reads, and how one is recognised among a span's bytes."""

from typing import Final, final

from librt.strings import read_u64_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u64

from gapline.conventions.classify import Classifier
from gapline.fingerprints import fingerprint_of, last_word, spread

_BUCKET_BITS: Final = 10


@final
@mypyc_attr(acyclic=True)
class Key:
    def __init__(self, text: bytes, slot: i64, is_compared: bool) -> None:
        self.slot = slot
        self.is_compared = is_compared
        self.fingerprint = fingerprint_of(text)
        self.size: i64 = len(text)
        self.last_word = last_word(text, 0, len(text))
        self.words: Final = vec[u64]([read_u64_le(text, at) for at in range(0, len(text) - 8, 8)])
        self.next_in_bucket: Key | None = None
        # Where its value is. The end is 0 while the key is absent.
        self.start: i64 = 0
        self.end: i64 = 0


@final
class Keys:
    """Keys share their beginnings, so they are sorted into buckets by their ends."""

    def __init__(self, classifier: Classifier) -> None:
        self.by_slot: Final = vec[Key](
            [
                Key(text.encode(errors="replace"), slot, text in classifier.compared_keys)
                for slot, text in enumerate(classifier.keys)
            ]
        )
        self._buckets: Final = vec[Key | None]([None] * (1 << _BUCKET_BITS))
        for key in self.by_slot:
            bucket = spread(key.last_word ^ u64(key.size), _BUCKET_BITS)
            key.next_in_bucket = self._buckets[bucket]
            self._buckets[bucket] = key

    def find(self, data: bytes, start: i64, end: i64) -> Key | None:
        word = last_word(data, start, end)
        key = self._buckets[spread(word ^ u64(end - start), _BUCKET_BITS)]
        while key is not None:
            if key.last_word == word and key.size == end - start and _begins(key, data, start):
                return key
            key = key.next_in_bucket
        return None


def _begins(key: Key, data: bytes, at: i64) -> bool:
    for word in key.words:
        if read_u64_le(data, at) != word:
            return False
        at += 8
    return True
