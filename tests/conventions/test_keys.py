"""An attribute's key is recognised by all of its bytes."""

from gapline.conventions.classify import Classifier
from gapline.settings.model import PolicySettings
from gapline.wire.keys import Keys

CLASSIFIER = Classifier(PolicySettings())
KEYS = Keys(CLASSIFIER)


def slot_of(text, before):
    key = KEYS.find(before + text + b"after", len(before), len(before) + len(text))
    return key and key.slot


def test_each_key_is_found_and_none_that_differs_in_a_byte_or_in_length():
    slots = {text.encode(): slot for slot, text in enumerate(CLASSIFIER.keys)}
    for text, slot in slots.items():
        changed = [text[:at] + b"#" + text[at + 1 :] for at in range(len(text))]
        for before in (b"", b"J\x20\n\x10 and more"):
            assert slot_of(text, before) == slot
            for other in (*changed, text[1:], text[:-1], b"\0" + text, text + text[-8:], b""):
                assert slot_of(other, before) == slots.get(other)
