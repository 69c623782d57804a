"""The turns and tokens that a reader of the trace will miss.

That is a difference: what all of a run's model spans add up to, less what those that were kept add
up to. Both sums go by the one definition of a turn, so a turn that several spans record is missed
only when all of them are, and then once.

The difference can also fall: a receipt has counted a turn, and then another span of that turn
arrives and is kept. The next receipt takes that off its own counts, so that their sum stays right.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline.conventions.turns import UNKNOWN, ModelSpan, one_for_each_turn
from gapline.hashtable import ABSENT

# A turn's spans arrive close together, so only the latest omitted ones need to be remembered.
_MOST_OMITTED: Final = 2048
_OMITTED_RETAINED: Final = 256
_MOST_MODELS_COUNTED: Final = 4096
_LEVELS: Final = 3
MOST_MODELS: Final = 16
COUNTS: Final = (
    *("turns", "stated_input", "stated_output", "input_tokens", "output_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "reasoning_tokens"),
    *("stated_apart", "embeddings", "embedding_tokens"),
)


@final
class Usage:
    """Of one model. `stated_*` count the spans that gave a figure, since unknown is not zero."""

    def __init__(self, model: bytes, provider: bytes) -> None:
        self.model = model
        self.provider = provider
        self.turns = 0
        self.stated_input = 0
        self.stated_output = 0
        self.input_tokens = 0
        self.output_tokens = 0
        self.cache_read_tokens = 0
        self.cache_write_tokens = 0
        self.reasoning_tokens = 0
        self.stated_apart = 0  # by spans beside their turns, as Codex's tokens are
        self.embeddings = 0
        self.embedding_tokens = 0  # a part of the input tokens

    def add(self, span: ModelSpan, sign: i64) -> None:
        if span.is_turn:
            self.turns += int(sign)
        if span.input_tokens != UNKNOWN:
            self.stated_input += int(sign)
            self.input_tokens += int(sign * span.input_tokens)
        if span.output_tokens != UNKNOWN:
            self.stated_output += int(sign)
            self.output_tokens += int(sign * span.output_tokens)
        if span.cache_read_tokens != UNKNOWN:
            self.cache_read_tokens += int(sign * span.cache_read_tokens)
        if span.cache_write_tokens != UNKNOWN:
            self.cache_write_tokens += int(sign * span.cache_write_tokens)
        if span.reasoning_tokens != UNKNOWN:
            self.reasoning_tokens += int(sign * span.reasoning_tokens)
        if span.is_embedding():
            self.embeddings += int(sign)
            self.embedding_tokens += int(sign * max(span.input_tokens, 0))
        elif not span.is_turn:
            self.stated_apart += int(sign)

    def merge(self, other: "Usage", sign: int) -> None:
        for count in COUNTS:
            setattr(self, count, getattr(self, count) + sign * getattr(other, count))


@final
class UsageByModel:
    def __init__(self) -> None:
        self.models: dict[bytes, Usage] = {}

    def add(self, speakers: list[ModelSpan], sign: i64) -> None:
        usage: Usage | None = None
        for span in speakers:
            if usage is None or usage.model != span.model:
                usage = self.of(span.model, span.provider)
            usage.add(span, sign)

    def merge(self, other: "UsageByModel", sign: int) -> None:
        for usage in other.models.values():
            self.of(usage.model, usage.provider).merge(usage, sign)

    def of(self, model: bytes, provider: bytes) -> Usage:
        if model not in self.models and len(self.models) >= _MOST_MODELS_COUNTED:
            model = provider = b""
        if model not in self.models:
            self.models[model] = Usage(model, provider)
        return self.models[model]

    def largest_first(self) -> list[Usage]:
        """Models beyond MOST_MODELS share an entry without a name."""
        ranked = sorted(self.models.values(), key=lambda u: -u.input_tokens - u.output_tokens)
        rest = Usage(b"", b"")
        for usage in ranked[MOST_MODELS:]:
            rest.merge(usage, 1)
        return [*ranked[:MOST_MODELS], rest]


@final
@mypyc_attr(acyclic=True)
class UsageLedger:
    """A run's model spans that have left or were omitted, for the first reason or the second.

    At *level* 0 all of them count, at level 1 those not omitted for the first reason, and at level
    2 only those that were kept. A reason has cost the difference between two levels.
    """

    def __init__(self) -> None:
        self.spans: list[ModelSpan] = []
        self.reasons: list[int] = []  # for which each was omitted; 0 if it left
        self.omitted: i64 = 0
        self.forgotten: dict[int, UsageByModel] = {}  # by level
        self.reported: dict[int, UsageByModel] = {}  # by reason

    def add(self, span: ModelSpan, omitted_for: i64) -> None:
        if not span.id:  # A log record shares its turn with nothing, and a session has no end.
            for level in range(omitted_for or _LEVELS):
                self.forgotten.setdefault(level, UsageByModel()).add([span], 1)
            return
        self.spans.append(span)
        self.reasons.append(omitted_for)
        self.omitted += 1 if omitted_for else 0

    def is_too_long(self) -> bool:
        return self.omitted > max(_MOST_OMITTED, len(self.spans) // 2)

    def forget_oldest(self, held: list[ModelSpan]) -> None:
        levels = range(max(self.reasons))
        for level in levels:
            speakers = self._speakers(level, held) if level else self._agree_on_models(held)
            self.forgotten.setdefault(level, UsageByModel()).add(speakers, 1)
        spans, reasons, surplus = self.spans, self.reasons, self.omitted - _OMITTED_RETAINED
        self.spans, self.reasons, self.omitted = [], [], 0
        for at, span in enumerate(spans):
            if reasons[at] and surplus > 0:
                surplus -= 1
            else:
                self.add(span, reasons[at])
        for level in levels:
            self.forgotten[level].add(self._speakers(level, held), -1)

    def total(self, level: int, held: list[ModelSpan]) -> UsageByModel:
        return self._sum(level, self._speakers(level, held))

    def take(self, reasons: list[int], held: list[ModelSpan]) -> list[Usage]:
        """What has gone missing for these reasons since it was last taken."""
        if not self.omitted and not self.forgotten:
            return []
        speakers = [self._agree_on_models(held)]  # by level
        for level in (1, 2):
            speakers.append(self._speakers(level, held) if level in self.reasons else speakers[-1])
        missed = UsageByModel()
        for reason in reasons:
            so_far = self._sum(reason - 1, speakers[reason - 1])
            so_far.merge(self._sum(reason, speakers[reason]), -1)
            missed.merge(so_far, 1)
            if reason in self.reported:
                missed.merge(self.reported[reason], -1)
            self.reported[reason] = so_far
        return missed.largest_first()

    def _sum(self, level: int, speakers: list[ModelSpan]) -> UsageByModel:
        total = UsageByModel()
        total.add(speakers, 1)
        if level in self.forgotten:
            total.merge(self.forgotten[level], 1)
        return total

    def _speakers(self, level: int, held: list[ModelSpan]) -> list[ModelSpan]:
        counted = [span for at, span in enumerate(self.spans) if not 0 < self.reasons[at] <= level]
        return one_for_each_turn(counted + held)

    def _agree_on_models(self, held: list[ModelSpan]) -> list[ModelSpan]:
        """Give all spans of a turn the first model that one names, and return level 0's speakers.

        Otherwise a kept turn would be missed under the name that its omitted span had for it.
        """
        spans = self.spans + held
        speakers = one_for_each_turn(spans)
        if len(speakers) < len(spans):
            named = {span.turn: span for span in reversed(spans) if span.model}
            for span in spans:
                if span.turn != ABSENT and span.turn in named:
                    span.model, span.provider = named[span.turn].model, named[span.turn].provider
        return speakers
