"""Which content of a span gives way to references, and putting them in its place.

Planning changes nothing, so the budget can ask what a span would weigh before it decides.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline import marks
from gapline.content import listing
from gapline.content.cutting import NO_LIMIT
from gapline.content.keys import Keys
from gapline.content.listing import Listing
from gapline.content.node import ATTRIBUTE, EVENT, Node, new_node
from gapline.conventions import kind
from gapline.fingerprints import combine, fingerprint_of
from gapline.history import items, references
from gapline.history.memory import Address, History
from gapline.history.references import IN_SPAN
from gapline.history.scanner import Scanner
from gapline.history.sequence import LEAST_BYTES, Sequence
from gapline.history.sites import Fold, Site

REFERENCES: Final = marks.REFERENCES.encode()
_LONGEST_KEY: Final = 256
_MARK_BYTES: Final = 128  # of `gap.references` with none in it
_NEVER_FOLDED: Final = kind.ERROR | kind.KEEP | kind.STEP | kind.USAGE | kind.FOLDED


@final
@mypyc_attr(acyclic=True)
class Folding:
    """For one span. Call `plan`, then cut what has to be cut, then the rest.

    `route` tells back ends apart, since a reference is of no use in another.
    """

    def __init__(self, history: History, keys: Keys, trace: bytes, span: i64, route: str) -> None:
        self._history = history
        self._keys = keys
        self._trace = trace
        self._span = span
        self._variety = fingerprint_of(route.encode())
        self._sites: list[Site] = []
        self._keeps_output = False  # in the span or event that is being planned

    def plan(self, span: Node, keeps_output: bool, longest_mark: i64) -> None:
        """A span that an earlier stage has folded is left alone, and is no source."""
        if span.attribute(REFERENCES) is not None:
            return
        events = span.with_role(EVENT)
        if any(event.traits & kind.INPUT != 0 for event in events):
            self._plan_listing(listing.events_of(span), span, IN_SPAN)
        self._keeps_output = keeps_output
        self._plan_attributes(span, IN_SPAN)
        for number, event in enumerate(events):
            self._keeps_output = keeps_output and event.traits & kind.OUTPUT != 0
            if event.children and not (event.is_replaced or event.traits & kind.ERROR):
                self._plan_attributes(event, number)
        if longest_mark != NO_LIMIT:
            self._keep_within(longest_mark)

    def savings(self, mark_copies: i64) -> dict[int, int]:
        """At least so many bytes, for each event by its number and for the rest under IN_SPAN."""
        saved = {IN_SPAN: 0}
        for site in (sites := self._folded_sites()):
            for fold in site.folds:
                event = int(site.address.event)
                saved[IN_SPAN] -= mark_copies * references.encoded_size(fold.reference)
                saved[event] = saved.get(event, 0) - fold.added
                if site.listing is not None and site.listing.form == listing.EVENTS:
                    for number in range(fold.stretch.first, fold.stretch.stop):
                        saved[number] = site.listing.items[number][0].least_size()
                else:
                    saved[event] += fold.removed
        saved[IN_SPAN] -= mark_copies * _MARK_BYTES if sites else 0
        return saved

    def remember(self) -> None:
        """The span is leaving, so what was not cut in it can be pointed to."""
        for site in self._sites:
            if not site.is_spoilt():
                site.remember()

    def apply(self, span: Node, mark_keys: list[str]) -> bool:
        """False if there is nothing to fold."""
        sites = self._folded_sites()
        if not sites:
            return False
        for site in reversed(sites):  # from the inside out, while keys are still as planned
            site.apply()
        mark = references.encode([fold.reference for site in sites for fold in site.folds])
        span.children += [new_node(ATTRIBUTE, key.encode(), mark) for key in mark_keys]
        return True

    def _folded_sites(self) -> list[Site]:
        return [site for site in self._sites if site.folds and not site.is_spoilt()]

    def _plan_attributes(self, holder: Node, event: i64) -> None:
        attributes = holder.with_role(ATTRIBUTE)
        if len({node.key for node in attributes}) < len(attributes):
            return  # A key would not say which is meant.
        for flattened in listing.flattened_in(holder):
            self._plan_listing(flattened, holder, event)
        for node in attributes:
            text = node.text
            if node.is_replaced or not node.is_exact:
                continue
            if text is not None and len(text) >= LEAST_BYTES and self._may_fold(node.key):
                reads_objects = not self._keys.facts_in(node.key)
                found = Scanner(text, self._history, self._variety, reads_objects).scan()
                self._site(event, node.key, holder, node, None).plan_text(found)
            elif node.children and not node.is_map:
                self._plan_listing(listing.array_of(node), holder, event)

    def _plan_listing(self, of: Listing, holder: Node, event: i64) -> None:
        size: i64 = 0
        ends: list[int] = []
        for item in of.items:
            for node in item:
                size += node.least_size()
            ends.append(size)
        if size < LEAST_BYTES or not self._may_fold(of.key):
            return
        variety = combine(self._variety, fingerprint_of(of.form.encode()))
        sequence, is_events = Sequence(self._history, variety, 0), of.form == listing.EVENTS
        for position, item in enumerate(of.items):
            may_fold = not is_events or item[0].traits & (kind.INPUT | _NEVER_FOLDED) == kind.INPUT
            sequence.add(items.digest_of_item(of, item) if may_fold else i64(0), ends[position])
        sequence.shape = items.shape_of_items(of)
        sequence.close(LEAST_BYTES)
        self._site(event, of.key, holder, of.parent, of).plan_listing(of, sequence)

    def _site(self, event: i64, key: bytes, holder: Node, node: Node, of: Listing | None) -> Site:
        self._sites.append(Site(Address(self._trace, self._span, event, key), holder, node, of))
        return self._sites[-1]

    def _keep_within(self, longest_mark: i64) -> None:
        """A back end that cut `gap.references` would cost them all, so the smallest are let go."""
        room = longest_mark - len(references.encode([]))
        dropped: set[Fold] = set()
        folds = [fold for site in self._sites for fold in site.folds]
        for fold in sorted(folds, key=lambda each: -each.removed):
            room -= references.encoded_size(fold.reference)
            if room < 0:
                dropped.add(fold)
        for site in self._sites if dropped else []:
            site.drop(dropped)

    def _may_fold(self, key: bytes) -> bool:
        return (
            len(key) <= _LONGEST_KEY
            and key.decode("utf-8", "replace").encode() == key
            and not self._keys.is_identity(key)
            and not (self._keeps_output and self._keys.is_output(key))
        )
