"""From a span's name and attributes to what the budget needs of it, for every adapter.

An adapter walks a span and notes the few attributes that the classifier reads. Their keys, and the
values of some, make a signature, and the classifier is asked once for each signature.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, Final, final

from mypy_extensions import i64

from gapline.budget.item import NO_EVENTS, Events, Item, Name, Origin
from gapline.budget.limits import Profiles
from gapline.conventions import kind
from gapline.conventions.classify import Classifier
from gapline.conventions.errors import STATUS_ERROR
from gapline.conventions.kind import Kind, Lookup
from gapline.conventions.places import as_count, as_id
from gapline.conventions.turns import UNKNOWN, ModelSpan
from gapline.fingerprints import fingerprint, fingerprint_of
from gapline.hashtable import Cache
from gapline.settings.model import PolicySettings

LONGEST_RUN_ID: Final = 256
LONGEST_TEXT: Final = 512  # of an id or a model's name
_LONGEST_SERVICE: Final = 100
MOST_FOLDED: Final = 1 << 20
_MOST_CACHED: Final = 4096

# What a span gains on its way out: framing and an ordinal, and from the first stage also its
# count of cuts and room for a second stage's ordinal, so that an equal second stage has no need
# to cut again.
_LATER_STAGE_MARK_BYTES: Final = 44
_FIRST_STAGE_MARK_BYTES: Final = 96
_HAS_GAPS_MARK_BYTES: Final = 20
_RUN_ID_MARK_BYTES: Final = 20

_KEY_BITS: Final = 2**62 - 1
_EVENT: Final = 1
_FAILED_SPAN: Final = 2
_OTHER_SPAN: Final = 3
_ALONE: Final = kind.ERROR | kind.OUTPUT | kind.FOLDED
_LASTING: Final = kind.ERROR | kind.KEEP | kind.STEP | kind.USAGE


class Attributes:
    """The values of the classifier's keys on one span or event, by slot. An adapter fills it in."""

    def __init__(self) -> None:
        self.signature: i64 = 0

    def present(self) -> list[int]:
        raise NotImplementedError

    def value(self, slot: i64) -> object:
        """None for a value that is no scalar."""
        raise NotImplementedError

    def count(self, slot: i64) -> i64:
        return _known(as_count(self.value(slot)))

    def text(self, slot: i64) -> bytes:
        return _text_of(self.value(slot))

    def text_key(self, slot: i64) -> i64:
        """The fingerprint of `text`, or 0 if that is empty."""
        return _key_of(self.text(slot))


@final
class _GivenContext:
    def __init__(self, trace_id: bytes, keys: i64, run_id: str | None) -> None:
        self.trace_id = trace_id
        self.keys = keys
        self.run_id = run_id


class Describer:
    def __init__(self, policy: PolicySettings, classifier: Classifier | None = None) -> None:
        self.classifier: Final = classifier or Classifier(policy)
        self.profiles: Final = Profiles(policy)
        self._keys: Final[list[str]] = self.classifier.keys
        self._names: Final[Cache[Name]] = Cache(_MOST_CACHED)
        self._kinds: Final[Cache[Kind]] = Cache(_MOST_CACHED)
        self._shared_texts: Final[Cache[bytes]] = Cache(_MOST_CACHED)
        self._given_contexts: Final[dict[bytes, _GivenContext]] = {}  # by trace
        self._last_given: _GivenContext | None = None

    def end_request(self) -> None:
        """What a request gives must not depend on the one before, which a replay may lack."""
        self._given_contexts.clear()
        self._last_given = None

    def name(self, data: bytes, start: i64, end: i64) -> Name:
        key = fingerprint(data, start, end)
        name = self._names.get(key)
        if name is None:
            name = self._names.add(key, Name(data[start:end]))
            self._note_name(name)
        return name

    def describe_origin(self, origin: Origin, scope: str, resource: Mapping[str, object]) -> None:
        origin.scope_name = scope
        origin.scope_key = fingerprint_of(scope.encode(errors="replace"))
        service = str(resource.get("service.name", ""))
        origin.service = _encoded(service[:_LONGEST_SERVICE]).decode()
        origin.profile = self.profiles.choose(service, scope)
        for key in self.classifier.run_keys:
            origin.run_id = origin.run_id or as_run_id(resource.get(key))

    def add_event(self, item: Item, name: Name, found: Attributes, time: i64, size: i64) -> None:
        """Note the span's next event. One that is like the last joins its unit."""
        its = self._kind(item.origin, name, found, _EVENT)
        call_id = self._text(its.call_id, found) if its.call_id else b""
        item.event_count += 1
        if item.events is NO_EVENTS:
            item.events = []
        # With a byte ceiling each event stands alone, so that its size is known.
        elif not (self.profiles.any_limits_bytes or its.traits & _ALONE):
            last = item.events[-1]
            if last.name.key == name.key and last.traits == its.traits and last.call_id == call_id:
                last.stop += 1
                last.end = time
                return
        events = Events(name, item.event_count - 1)
        events.traits, events.error_type, events.call_id = its.traits, its.error_type, call_id
        events.start = events.end = time
        events.size = size if self.profiles.any_limits_bytes else i64(0)
        if its.folded_events:
            events.folded = max(0, min(self._count(its.folded_events, found), MOST_FOLDED) - 1)
        item.events.append(events)

    def describe(self, item: Item, found: Attributes, status: i64) -> None:
        """Call it last, when the item has its ids, name, size and events."""
        variety = _FAILED_SPAN if status == STATUS_ERROR else _OTHER_SPAN
        its = self._kind(item.origin, item.name, found, variety)
        item.traits, item.error_type = its.traits, its.error_type
        if item.events and not item.has(kind.RECEIPT | kind.STAND_IN):
            _inherit_from_events(item)
        if its.call_id:
            item.call_id = self._text(its.call_id, found)
        if its.traits & kind.BILLED:
            trace = fingerprint_of(item.trace_id)  # A named run's traces may share span ids.
            own_id = item.id or item.digest
            item.usage = self._usage(item, its, found, own_id ^ trace, item.parent ^ trace)
        for lookup in its.run_id:
            if (run_id := as_run_id(found.value(lookup.slot))) is not None:
                # A receipt always names its run, also one that is simply its trace.
                item.run_id = item.run_id if run_id == item.trace_id.hex() else run_id
                break
        if its.context and self._brings_context(item, its):
            texts = [(lookup.place.key, found.text(lookup.slot)) for lookup in its.context]
            item.context = {key: text.decode(errors="replace") for key, text in texts if text}
        if item.has(kind.NUMBERED):
            item.dropped_events = 0
        item.size += item.origin.size + _mark_bytes(item)

    def _note_name(self, name: Name) -> None:
        name.is_telling = self.classifier.is_telling(name.text.decode(errors="replace"))

    def _brings_context(self, item: Item, its: Kind) -> bool:
        """A trace's spans mostly repeat it, so it is read again only when its keys change."""
        given = self._last_given
        if given is None or given.trace_id is not item.trace_id:
            given = self._last_given = self._given_contexts.get(item.trace_id)
        if given is not None and given.keys == its.context_keys and given.run_id == item.run_id:
            return False
        if len(self._given_contexts) == _MOST_CACHED:
            self._given_contexts.clear()
        given = _GivenContext(item.trace_id, its.context_keys, item.run_id)
        self._last_given = self._given_contexts[item.trace_id] = given
        return True

    def _kind(self, origin: Origin, name: Name, found: Attributes, variety: i64) -> Kind:
        key = (
            found.signature ^ origin.scope_key + variety ^ (name.key if name.is_telling else i64(0))
        )
        its = self._kinds.get(key)
        if its is None:
            its = self._kinds.add(key, self._new_kind(origin, name, found, variety))
        return its

    def _new_kind(self, origin: Origin, name: Name, found: Attributes, variety: i64) -> Kind:
        # Only what the signature covers may be shown, or the cache would change the answers.
        classifier, text = self.classifier, name.text.decode(errors="replace")
        shown: dict[str, object] = {}
        for slot in found.present():
            is_compared = self._keys[slot] in classifier.compared_keys
            shown[self._keys[slot]] = found.value(slot) if is_compared else True
        text = text if name.is_telling else ""
        return self._classify(origin.scope_name, text, shown, variety)

    def _classify(self, scope: str, name: str, shown: dict[str, object], variety: i64) -> Kind:
        if variety == _EVENT:
            return self.classifier.event_kind(scope, name, shown)
        status = STATUS_ERROR if variety == _FAILED_SPAN else 0
        return self.classifier.span_kind(scope, name, shown, status)

    def _usage(self, item: Item, its: Kind, found: Attributes, id: i64, parent: i64) -> ModelSpan:
        span = ModelSpan(id, parent, item.origin.scope_key, item.has(kind.TURN))
        span.model = self._shared_text(its.model, found)
        span.provider = self._shared_text(its.provider, found)
        span.response = self._text_key(its.response_id, found)
        span.first_call = self._text_key(its.first_call, found)
        span.input_tokens = self._count(its.input_tokens, found)
        span.output_tokens = self._count(its.output_tokens, found)
        span.cache_read_tokens = self._count(its.cache_read_tokens, found)
        span.cache_write_tokens = self._count(its.cache_write_tokens, found)
        span.reasoning_tokens = self._count(its.reasoning_tokens, found)
        return span

    def _shared_text(self, lookups: list[Lookup], found: Attributes) -> bytes:
        """Every live run remembers its turns' models, which are few."""
        key = self._text_key(lookups, found)
        text = self._shared_texts.get(key)
        return self._shared_texts.add(key, self._text(lookups, found)) if text is None else text

    def _text_key(self, lookups: list[Lookup], found: Attributes) -> i64:
        for lookup in lookups:
            if lookup.is_plain:
                key = found.text_key(lookup.slot)
            else:
                key = _key_of(_text_of(self._read(lookup, found)))
            if key:
                return key
        return 0

    def _text(self, lookups: list[Lookup], found: Attributes) -> bytes:
        for lookup in lookups:
            if lookup.is_plain:
                text = found.text(lookup.slot)
            else:
                text = _text_of(self._read(lookup, found))
            if len(text):
                return text
        return b""

    def _count(self, lookups: list[Lookup], found: Attributes) -> i64:
        for lookup in lookups:
            if lookup.is_plain:
                count = found.count(lookup.slot)
            else:
                count = _known(as_count(self._read(lookup, found)))
            if count != UNKNOWN:
                return count
        return UNKNOWN

    def _read(self, lookup: Lookup, found: Attributes) -> object:
        wanted = lookup.place.keys
        keys = self._keys
        values = {keys[slot]: found.value(slot) for slot in found.present() if keys[slot] in wanted}
        return lookup.place.read(values)


def signed(signature: i64, key: i64, value: i64) -> i64:
    """A signature with one more attribute, from fingerprints. `value` is 0 unless compared."""
    return signature + (key ^ value) & _KEY_BITS


def _inherit_from_events(item: Item) -> None:
    """A span that carries an error, a step or a kept event is one itself, and so no fragment."""
    for events in item.events:
        if events.has(kind.ERROR) and not item.has(kind.ERROR):
            item.traits |= kind.ERROR_BY_EVENTS
        if events.has(_LASTING):
            item.traits = item.traits & ~kind.FRAGMENT | events.traits & _LASTING
            item.error_type = item.error_type or events.error_type


def _mark_bytes(item: Item) -> i64:
    if item.has(kind.MARKED):
        return _LATER_STAGE_MARK_BYTES
    run_id = item.run_id
    size: i64 = _FIRST_STAGE_MARK_BYTES + (_HAS_GAPS_MARK_BYTES if item.is_top() else 0)
    return size + (_RUN_ID_MARK_BYTES + len(_encoded(run_id)) if run_id else 0)


def as_run_id(value: Any) -> str | None:
    """Every span of the run repeats its id, so a very long one gives way to a digest."""
    if not isinstance(value, (str, int)) or value == "":
        return None
    run_id = _encoded(str(value)).decode()
    if len(run_id) <= LONGEST_RUN_ID:
        return run_id
    digest = hashlib.sha256(run_id.encode()).hexdigest()
    return run_id[: LONGEST_RUN_ID - len(digest)] + digest


def _text_of(value: object) -> bytes:
    return _encoded(as_id(value))[:LONGEST_TEXT]


def _key_of(text: bytes) -> i64:
    return fingerprint_of(text) if len(text) else i64(0)


def _known(count: int | None) -> i64:
    return UNKNOWN if count is None else count


def _encoded(text: str | None) -> bytes:
    return text.encode(errors="replace") if text else b""
