"""Building spans, and driving the budget over the wire as `serve` and `apply` do."""

import itertools
import random

from gapline.budget.receipt import Reason, receipt_fields
from gapline.otlp.files import Source, read_requests
from gapline.otlp.messages import Span, TracesRequest
from gapline.otlp.render import render
from gapline.otlp.views import SpanReader
from gapline.service.wire_budget import wire_budget
from gapline.settings.model import PolicySettings

CHUNK = "gen_ai.content.completion.chunk"
FRAGMENT = {"gap.kind": "fragment"}
EPOCH = 1_800_000_000 * 10**9
REMOTE = 0x300


def set_attributes(owner, values):
    for key, value in values.items():
        field = {bool: "bool_value", int: "int_value"}.get(type(value), "string_value")
        encoded = value.encode() if isinstance(value, str) else value
        setattr(owner.attributes.add(key=key.encode()).value, field, encoded)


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
    found = {}
    for pair in owner.attributes:
        which = pair.value.WhichOneof("value")
        value = which and getattr(pair.value, which)
        found[pair.key.decode()] = value.decode() if which == "string_value" else value
    return found


def is_receipt(each):
    return each.name == b"gap_receipt"


def is_stand_in(each):
    return attributes_of(each).get("gap.stand_in", False)


def receipts(spans):
    return [receipt_fields(attributes_of(each)) for each in spans if is_receipt(each)]


def numbers(spans):
    """Of the application's own spans."""
    return [int.from_bytes(s.span_id) for s in spans if not is_receipt(s) and not is_stand_in(s)]


def ordinals(spans):
    return [attributes_of(each).get("gap.ordinal") for each in spans]


def count_events(spans):
    return sum(1 + len(each.events) for each in spans)


def in_batches(items, size):
    items = iter(items)
    return list(iter(lambda: list(itertools.islice(items, size)), []))


class Harness:
    """Each call gives the spans that left during it. `left` has them all."""

    def __init__(self, instance="test", bundled=True, **settings):
        policy = PolicySettings.model_validate(settings)
        self._reader, self._bundled = SpanReader(policy), bundled
        self.budget = wire_budget(policy, instance, random_bytes=random.Random(instance).randbytes)
        self.now = 0
        self.requests = []
        self.left = []

    def send(self, spans, **origin):
        return self.send_request(request(spans, **origin))

    def send_request(self, data):
        spans = self._reader.read(data, bundled=self._bundled)
        return self._collect(self.budget.admit(spans, self.now))

    def wait(self, seconds):
        self.now += seconds
        return self._collect(self.budget.tick(self.now))

    def fail(self, spans):
        failed = self._reader.read(request(spans))
        stand_ins = self.budget.fail(failed, Reason.EXPORT_FAILED, self.now)
        return self._collect(stand_ins + self.budget.report_failures(self.now))

    def finish(self):
        """Shut down, and give everything that ever left."""
        self._collect(self.budget.settle_all(self.now))
        return self.left

    def _collect(self, out):
        self.requests.append(render(out))
        spans = spans_in(self.requests[-1])
        self.left += spans
        return spans
