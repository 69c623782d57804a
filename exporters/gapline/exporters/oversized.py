"""Cutting a span that the back end refuses as too large, which is better than losing it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gapline import marks
from gapline.content.cutting import DEEPEST_CUT, NO_LIMIT, SHORTEST_VALUE, Cutter
from gapline.content.keys import Keys
from gapline.content.node import ATTRIBUTE, Node, new_node
from gapline.exporters.items import Item
from gapline.otlp.framing import MalformedError, content_of
from gapline.wire.tags import SCOPE, SCOPE_NAME
from gapline.wire.tree import close_span, open_span


class Cut(NamedTuple):
    item: Item
    values: int
    removed_bytes: int


class Oversized(NamedTuple):
    """`on_cut` must keep the whole span, as a request, and its route, or raise OSError."""

    keys: Callable[[], Keys]
    on_cut: Callable[[bytes, str, Cut], None]

    def cuts_of(self, whole: Item) -> Iterator[Cut]:
        """Ever smaller, since the back end does not say what it would take."""
        size = longest = len(whole.content)
        with suppress(MalformedError):
            while longest > DEEPEST_CUT:
                longest = max(longest // 2, DEEPEST_CUT)
                span = open_span(whole.content)
                cutter = Cutter(self.keys(), longest, NO_LIMIT, was_cut_here=False)
                cutter.cut(span)
                if len(whole.content) - cutter.saved < size - SHORTEST_VALUE:
                    size = len(whole.content) - cutter.saved
                    _mark(span, cutter.values, whole.scope)
                    yield Cut(
                        whole._replace(content=close_span(span)), cutter.values, cutter.removed
                    )


def _mark(span: Node, values: int, scope: bytes) -> None:
    keys = [marks.CUT_VALUES.encode()]
    if content_of(content_of(scope, SCOPE), SCOPE_NAME) == marks.LANGFUSE_SCOPE.encode():
        keys.append(marks.for_langfuse(marks.CUT_VALUES).encode())
    earlier = span.attribute(keys[0])
    if earlier is not None and isinstance(earlier.scalar, int) and 0 < earlier.scalar < 2**32:
        values += earlier.scalar
    span.children = [each for each in span.children if each.key not in keys]
    span.children += [new_node(ATTRIBUTE, key, values) for key in keys]
