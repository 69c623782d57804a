"""A text or a listing in a span, and the folds that are planned for it."""

from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from gapline import marks
from gapline.content import messages, syntax
from gapline.content.listing import Listing, Splice
from gapline.content.node import Node
from gapline.fingerprints import combine
from gapline.history import items, references, scanner
from gapline.history.memory import Address
from gapline.history.references import Reference
from gapline.history.scanner import Found
from gapline.history.sequence import Sequence, Stretch, digest_of

_NO_CHECK: Final = "00000000"


@final
@mypyc_attr(acyclic=True)
class Fold:
    """One stretch, and what takes its place: `text` in a text, and otherwise `nodes`."""

    def __init__(self, sequence: Sequence, stretch: Stretch, reference: Reference) -> None:
        self.sequence = sequence
        self.stretch = stretch
        self.reference = reference
        self.text = b""
        self.nodes: list[Node] = []
        self.removed = sequence.size_of(stretch)
        self.added: i64 = 0


@final
@mypyc_attr(acyclic=True)
class Site:
    """`holder` is the span or event that it is in. A text is that of `node`."""

    def __init__(self, address: Address, holder: Node, node: Node, of: Listing | None) -> None:
        self.address = address
        self.listing = of
        self.folds: list[Fold] = []
        self._holder = holder
        self._node = node
        self._text = node.text if of is None else None
        self._sequences: list[Sequence] = []

    def is_spoilt(self) -> bool:
        """A text is either folded or cut, never both."""
        return self.listing is None and self._node.is_cut

    def plan_text(self, sequences: list[Found]) -> None:
        for found in sequences:
            self._sequences.append(found.sequence)
            for stretch in found.sequence.stretches:
                self._add(self._text_fold(found, stretch))
        if len(self.folds) > 1:
            self.folds.sort(key=_position)

    def plan_listing(self, of: Listing, sequence: Sequence) -> None:
        self._sequences.append(sequence)
        for stretch in sequence.stretches:
            count = stretch.stop - stretch.first
            reference = self._reference(stretch, stretch.first, stretch.source, count)
            fold = Fold(sequence, stretch, reference)
            unit = "message" if messages.is_message(sequence.shape) else "item"
            replaced = of.items[stretch.first : stretch.stop]
            fold.nodes = items.placeholder(
                of, sequence.shape, replaced, _words(reference, count, unit)
            )
            for node in fold.nodes:
                fold.added += node.most_size() + len(of.key)
            self._add(fold)

    def drop(self, dropped: set[Fold]) -> None:
        for fold in self.folds:
            if fold in dropped:
                self._mark(fold, False)
        self.folds = [fold for fold in self.folds if fold not in dropped]

    def remember(self) -> None:
        of = self.listing
        if of is not None and of.parent.is_changed:
            for position, item in enumerate(of.items):
                if any(node.is_cut for node in item):
                    self._sequences[0].spoil(position)
        for sequence in self._sequences:
            sequence.remember(self.address, self._text)

    def apply(self) -> None:
        """This also completes the references."""
        if self.listing is not None:
            self._apply_to_listing(self.listing)
        else:
            self._apply_to_text(self._text or b"")
        self._holder.is_changed = True

    def _add(self, fold: Fold) -> None:
        self.folds.append(fold)
        self._mark(fold, True)

    def _mark(self, fold: Fold, is_folded: bool) -> None:
        """Tell the cutter what it need not cut."""
        if self.listing is None:
            self._node.replaced_bytes += (fold.removed - fold.added) * (1 if is_folded else -1)
            return
        for item in self.listing.items[fold.stretch.first : fold.stretch.stop]:
            for node in item:
                node.is_replaced = is_folded

    def _text_fold(self, found: Found, stretch: Stretch) -> Fold:
        sequence, source = found.sequence, stretch.passage.start_of(stretch.source)
        size, shape = sequence.size_of(stretch), sequence.shape
        reference = self._reference(stretch, sequence.start_of(stretch.first), source, size)
        fold = Fold(sequence, stretch, reference)
        if messages.is_message(shape):
            words = _words(reference, stretch.stop - stretch.first, "message")
        else:
            words = _words(reference, size, "byte")
        if found.form == scanner.TEXT:
            fold.text = words.encode()
        elif found.form == scanner.OBJECT:
            fold.text = syntax.escaped(messages.in_json(messages.OBJECT, words)[1:-1], found.level)
        else:
            fold.text = syntax.escaped(messages.in_json(shape, words), found.level)
        reference.length = fold.added = len(fold.text)
        return fold

    def _reference(self, stretch: Stretch, at: i64, start: i64, count: i64) -> Reference:
        own, source = self.address, stretch.passage.address
        form: Any = self.listing.form if self.listing is not None else references.TEXT
        return Reference(
            form=form,
            event=own.event,
            key=own.key.decode(),
            at=at,
            trace=None if source.trace == own.trace else source.trace.hex(),
            span=int(source.span).to_bytes(8, "big", signed=True).hex(),
            source_event=source.event,
            source_key=None if source.key == own.key else source.key.decode(),
            start=start,
            count=count,
            check=_NO_CHECK,
        )

    def _apply_to_text(self, text: bytes) -> None:
        parts: list[bytes] = []
        done: i64 = 0
        saved: i64 = 0
        for fold in self.folds:
            start = fold.sequence.start_of(fold.stretch.first)
            parts += (text[done:start], fold.text)
            done = start + fold.removed
            fold.reference.check = text_check(fold.text, text[start:done])
            fold.reference.at = start - saved
            saved += fold.removed - fold.added
        parts.append(text[done:])
        self._node.text, self._node.is_changed = b"".join(parts), True

    def _apply_to_listing(self, of: Listing) -> None:
        of.rewrite([Splice(f.stretch.first, f.reference.count, [f.nodes]) for f in self.folds])
        saved: i64 = 0
        for fold in self.folds:
            first, stop = fold.stretch.first, fold.stretch.stop
            digests = [int(fold.sequence.digest_of(at)) for at in range(first, stop)]
            fold.reference.check = items_check(items.digest_of_item(of, fold.nodes), digests)
            fold.reference.at = first - saved
            saved += stop - first - 1


def text_check(placeholder: bytes, content: bytes) -> str:
    return items_check(digest_of(placeholder), [digest_of(content)])


def items_check(placeholder: i64, digests: list[int]) -> str:
    check = placeholder
    for digest in digests:
        check = combine(check, digest)
    return int(check & 0xFFFFFFFF).to_bytes(4, "big").hex()


def _position(fold: Fold) -> int:
    return fold.reference.at


def _words(reference: Reference, count: int, unit: str) -> str:
    where = f"{reference.span} in trace {reference.trace}" if reference.trace else reference.span
    return marks.REFERENCE_NOTE.format(count, unit if count == 1 else f"{unit}s", where)
