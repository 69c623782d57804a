"""The names that take the most slots without being a step, an error or a fragment."""

import glob
from collections import Counter
from typing import Final, Literal, NamedTuple

from gapline.budget.item import LONGEST_NAME, Item
from gapline.conventions import kind

NAMES_LISTED: Final = 5
_NAMES_COUNTED: Final = 10_000
_LEAST_SHARE: Final = 0.02
_NOT_NOISE: Final = (
    *(kind.STEP, kind.USAGE, kind.BILLED, kind.ERROR, kind.KEEP, kind.FRAGMENT),
    *(kind.INPUT, kind.OUTPUT, kind.RECEIPT, kind.STAND_IN, kind.PASSES),
)

AppliesTo = Literal["spans", "events", "logs"]


class Noisy(NamedTuple):
    name: str
    applies_to: AppliesTo
    total: int
    rule: dict[str, str]  # for `rules.fragments`


class Noise:
    def __init__(self) -> None:
        self._counts: Counter[tuple[AppliesTo, bytes]] = Counter()

    def count(self, spans: list[Item]) -> None:
        counts, not_noise = self._counts, sum(_NOT_NOISE)
        for span in spans:
            if not span.traits & not_noise and span.parent:
                counts["spans", span.name.text] += 1
            elif span.origin.is_of_records and not span.traits & not_noise and span.name.text:
                counts["logs", span.name.text] += 1
            for events in span.events:
                if not events.traits & not_noise:
                    counts["events", events.name.text] += events.count()
        if len(counts) > 2 * _NAMES_COUNTED:  # Names with ids in them are each too rare to matter.
            self._counts = Counter(dict(counts.most_common(_NAMES_COUNTED)))

    def noisiest(self, events: int) -> list[Noisy]:
        return [
            Noisy(name.decode(errors="replace"), to, count, {"applies_to": to, "name": _glob(name)})
            for (to, name), count in self._counts.most_common(NAMES_LISTED)
            if count > 2 and count >= events * _LEAST_SHARE
        ]


def _glob(name: bytes) -> str:
    """A `$` would start a variable in a settings file, and a long name was not kept whole."""
    pattern = glob.escape(name.decode(errors="replace")).replace("$", "[$]")
    return pattern + "*" if len(name) > LONGEST_NAME - 4 else pattern
