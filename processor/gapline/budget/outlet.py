"""What all windows share: where spans leave, how they are edited, and the totals over all runs."""

from typing import Final, Protocol, final

from mypy_extensions import i64

from gapline.budget.item import Item
from gapline.budget.lineages import Lineages
from gapline.budget.omissions import Omissions
from gapline.content.keys import Keys
from gapline.content.node import Node
from gapline.history.repeats import Message, Repetition
from gapline.settings.model import PolicySettings


class Editor(Protocol):
    """An adapter's way into a span's content."""

    def open(self, item: Item) -> Node | None:
        """Without its trimmed events. None if it is lost."""

    def close(self, item: Item, span: Node) -> None:
        """Make that its payload, with its weight. The trimmed events count as dropped."""

    def message(self, item: Item) -> Message | None:
        """Of a log record. None if it is lost, or could not be restored from another like it."""


@final
class Outlet:
    def __init__(self, policy: PolicySettings, editor: Editor, lineages: Lineages) -> None:
        self.editor: Final = editor
        self.lineages: Final = lineages
        self.leaving: list[Item] = []
        # For each run whose latest leaving record repeats a message: that record, and its stretch.
        self.stretches: dict[object, tuple[Item, Repetition]] = {}
        self.held_spans: i64 = 0
        self.held_bytes: i64 = 0  # of payloads, in memory or on disk
        self.omissions = Omissions()
        self.resent_spans: i64 = 0
        # Where the spool has payloads that are of no more use: file, place and size.
        self.stale: list[tuple[int, int, int]] = []
        self._policy: Final = policy
        self._keys: Keys | None = None

    def keys(self) -> Keys:
        self._keys = self._keys or Keys(self._policy)
        return self._keys

    def take(self) -> list[Item]:
        leaving, self.leaving = self.leaving, []
        if self.stretches:
            self.stretches = {}
        return leaving
