"""Building spans, and driving the budget over the wire as `serve` and `apply` do."""

import itertools
import random

from gapline.budget.core import Budget
from gapline.budget.receipt import Reason, receipt_fields
from gapline.otlp.files import Source, read_requests
from gapline.otlp.messages import Span, TracesRequest
from gapline.settings.model import PolicySettings
from gapline.spool import pages
from gapline.wire import edit
from gapline.wire.reader import SpanReader
from gapline.wire.render import render

CHUNK = "gen_ai.content.completion.chunk"
FRAGMENT = {"gap.kind": "fragment"}
TURN = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool"}
EPOCH = 1_800_000_000 * 10**9
REMOTE = 0x300


def set_attributes(owner, values):
    for key, value in values.items():
        _set_value(owner.attributes.add(key=key.encode()).value, value)


def _set_value(target, value):
    if isinstance(value, list):
        for element in value:
            _set_value(target.array_value.values.add(), element)
    elif isinstance(value, dict):
        for key, member in value.items():
            _set_value(target.kvlist_value.values.add(key=key.encode()).value, member)
    else:
        fields = {bool: "bool_value", int: "int_value", float: "double_value"}
        encoded = value.encode() if isinstance(value, str) else value
        setattr(target, fields.get(type(value), "string_value"), encoded)


def span(number, parent=None, *, trace=1, name="step", events=(), attributes=None, **fields):
    """Ids are numbers. An event is a name, or a name and its attributes."""
    made = Span(
        trace_id=trace.to_bytes(16),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name.encode(),
        start_time_unix_nano=EPOCH + number * 1000,
        end_time_unix_nano=EPOCH + number * 1000 + 900,
    )
    made.status.code = 2 * fields.pop("error", False)
    made.MergeFrom(Span(**fields))
    set_attributes(made, attributes or {})
    for at, event in enumerate(events):
        event_name, own = (event, {}) if isinstance(event, str) else event
        time = made.start_time_unix_nano + at
        set_attributes(made.events.add(name=event_name.encode(), time_unix_nano=time), own)
    return made


def steps(first, count, parent=1, **options):
    return [span(number, parent, **options) for number in range(first, first + count)]


def request(spans, *, service="agent", scope="app", resource=None):
    made = TracesRequest()
    group = made.resource_spans.add()
    set_attributes(group.resource, {"service.name": service, **(resource or {})})
    scoped = group.scope_spans.add(spans=spans)
    scoped.scope.name = scope.encode()
    return made.SerializeToString()


def spans_in(*requests):
    groups = [g for data in requests for g in TracesRequest.FromString(data).resource_spans]
    return [each for group in groups for scoped in group.scope_spans for each in scoped.spans]


def requests_in_file(path):
    with Source(path) as source:
        return [item.data for item in read_requests(source)]


def attributes_of(owner):
    return {pair.key.decode(): _value_of(pair.value) for pair in owner.attributes}


def _value_of(value):
    match which := value.WhichOneof("value"):
        case "string_value":
            return value.string_value.decode()
        case "array_value":
            return [_value_of(element) for element in value.array_value.values]
        case "kvlist_value":
            return {pair.key.decode(): _value_of(pair.value) for pair in value.kvlist_value.values}
    return which and getattr(value, which)


def is_receipt(each):
    return each.name == b"gap_receipt"


def is_stand_in(each):
    return attributes_of(each).get("gap.stand_in", False)


def is_usage(each):
    return each.name == b"gap_usage"


def own(spans):
    """The application's spans, without those that gapline made."""
    return [s for s in spans if not (is_receipt(s) or is_usage(s) or is_stand_in(s))]


def receipts(spans):
    return [receipt_fields(attributes_of(each)) for each in spans if is_receipt(each)]


def numbers(spans):
    return [int.from_bytes(each.span_id) for each in own(spans)]


def ordinals(spans):
    return [attributes_of(each).get("gap.ordinal") for each in spans]


def count_events(spans):
    return sum(1 + len(each.events) for each in spans)


def in_batches(items, size):
    items = iter(items)
    return list(iter(lambda: list(itertools.islice(items, size)), []))


class Harness:
    """Each call gives the spans that left during it. `left` has them all."""

    def __init__(self, instance="test", **settings):
        self._policy, self._instance = PolicySettings.model_validate(settings), instance
        self._ids = random.Random(instance).randbytes
        self._pages, self._payloads = [], [None]
        self._start()
        self.now = 0
        self.requests = []
        self.left = []

    def send(self, spans, **origin):
        return self.send_request(request(spans, **origin))

    def send_request(self, data):
        left = self.budget.admit(self._read(data), self.now)
        return self._collect(
            left + self.budget.keep_within(self._policy.run.max_held_bytes, self.now)
        )

    def wait(self, seconds):
        self.now += seconds
        is_due, left = self.budget.is_due(self.now), self.budget.tick(self.now)
        assert is_due or not left
        return self._collect(left)

    def flush(self):
        return self._collect(self.budget.flush(self.now))

    def fail(self, spans):
        stand_ins = self.budget.fail(self._read(request(spans)), Reason.EXPORT_FAILED, self.now)
        return self._collect(stand_ins + self.budget.report_failures(self.now))

    def pack(self):
        """As `serve` does with the runs that many others have followed."""
        pages.pack_idle(self.budget, everything=True)

    def restart(self):
        """Go on from a checkpoint of what has changed, as `serve` does after a kill."""
        for item in (item for run in self.budget.holding() for item in run.window.held()):
            if not item.stored_in:
                item.stored_in = len(self._payloads)
                self._payloads.append(item.payload)
        self._pages += pages.changed_pages(self.budget)
        self._start()
        for item in (item for run in self.budget.holding() for item in run.window.held()):
            item.payload = self._payloads[item.stored_in]

    def finish(self):
        """Shut down, and give everything that ever left."""
        self._collect(self.budget.shut_down(self.now))
        return self.left

    def _start(self):
        self._reader = SpanReader(self._policy)
        self.budget = Budget(self._policy, edit.WireEditor(), self._instance, self._ids)
        pages.restore(self.budget, self._pages)

    def _read(self, data):
        return self._reader.read(data)

    def _render(self, items):
        return b"".join(each.request for each in render(items, 1 << 30))

    def _collect(self, items):
        self.requests.append(self._render(items))
        spans = spans_in(self.requests[-1])
        self.left += spans
        return spans
