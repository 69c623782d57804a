"""What the table of conventions found in a run, before anything is joined or judged."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from gapline.audit.coverage.content import Content
from gapline.audit.coverage.messages import Proposal
from gapline.audit.model import Span

Tokens = tuple[int | None, int | None]  # input and output


@dataclass(slots=True, eq=False)
class Side:
    state: Content = Content.NEVER_RECORDED
    excerpt: str | None = None


@dataclass(slots=True, eq=False)
class Turn:
    span: Span
    failed: bool
    tokens: Tokens
    input: Side = field(default_factory=Side)
    output: Side = field(default_factory=Side)
    # None when the output was not there to be read, which is not the same as proposing nothing.
    proposals: list[Proposal] | None = None
    # Its prompt repeats the calls of the turn before, and none from a turn that is not here.
    continues: bool = False


@dataclass(slots=True, eq=False)
class Sighting:
    """Evidence of one stage of one tool call. A tool span is a dispatch, and often a result too."""

    stage: str
    call_id: str | None
    tool: str | None
    span_id: str | None
    tool_span: Span | None = None
    has_output: bool = False
    failed: bool | None = None  # None where the instrumentation would not have said
    excerpt: str | None = None


class Fact(NamedTuple):
    """An action, a publication or an artifact, as the trace or its owner tells it."""

    kind: str
    id: str
    version: str | None = None
    digest: str | None = None


@dataclass(slots=True)
class Observations:
    turns: list[Turn] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    usage: list[Tokens] = field(default_factory=list)  # of spans that are not turns
    # Stages that this instrumentation records as a rule. An error or a later prompt may show the
    # result of one call, and says nothing about the others.
    recorded_stages: set[str] = field(default_factory=set)
    marks_proposals: bool = False  # with records of their own, apart from the model's output
    # Answered calls of an event log that are only counted, by whether they failed.
    unlisted: Counter[bool | None] = field(default_factory=Counter)
    # Calls that later prompts repeat. History may reach into other runs, so it names no new call.
    proposed_in_history: set[str] = field(default_factory=set)
    answered_in_history: set[str] = field(default_factory=set)
    error_spans: set[Span] = field(default_factory=set)
    wrapping_model_spans: int = 0
    conventions: set[str] = field(default_factory=set)

    @property
    def unbroken_turns(self) -> list[Turn]:
        """The first turns, as far as their prompts show that none between them was lost."""
        return [*self.turns[:1], *takewhile(lambda turn: turn.continues, self.turns[1:])]

    @property
    def unread_turns(self) -> list[Turn]:
        """Turns that may have proposed calls of which nothing tells."""
        if self.marks_proposals:
            return []
        return [turn for turn in self.turns if turn.proposals is None and not turn.failed]
