"""The OTLP messages, with every string retyped as bytes.

The stock classes refuse a whole request over one string that is not valid UTF-8, which real senders
produce. These parse it and write it back unchanged. They are derived from whichever
opentelemetry-proto is installed, in a private pool, so an application's own classes are unaffected.
"""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gapline.errors import BadInputError
from gapline.otlp.signals import Signal

STOCK_REQUESTS: dict[Signal, Any] = {
    Signal.TRACES: ExportTraceServiceRequest.DESCRIPTOR,
    Signal.METRICS: ExportMetricsServiceRequest.DESCRIPTOR,
    Signal.LOGS: ExportLogsServiceRequest.DESCRIPTOR,
}
"""The descriptors as published, which still tell text from bytes."""

_PACKAGE = "opentelemetry.proto."


class Messages:
    """One private copy of the OTLP schema.

    Repeated fields of the message types named in `opaque` are left as wire bytes too, to be parsed
    one at a time or not at all.
    """

    def __init__(self, opaque: Iterable[str] = ()) -> None:
        self._opaque = {f".{_PACKAGE}{name}" for name in opaque}
        self._pool = descriptor_pool.DescriptorPool()
        self._files: set[str] = set()
        for request in STOCK_REQUESTS.values():
            self._add(request.file)
        self.requests = {
            signal: self[request.full_name] for signal, request in STOCK_REQUESTS.items()
        }

    def __getitem__(self, name: str) -> Any:
        """The class of a message, such as `trace.v1.Span`."""
        full_name = _PACKAGE + name.removeprefix(_PACKAGE)
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(full_name))

    def parse(self, signal: Signal, request: bytes) -> Any:
        try:
            return self.requests[signal].FromString(request)
        except DecodeError as error:
            raise BadInputError(f"not an OTLP {signal} request in protobuf: {error}") from None

    def _add(self, file: FileDescriptor) -> None:
        if file.name in self._files:
            return
        self._files.add(file.name)
        for dependency in file.dependencies:
            self._add(dependency)
        copy = FileDescriptorProto.FromString(file.serialized_pb)
        self._retype(copy.message_type)
        self._pool.Add(copy)

    def _retype(self, messages: Iterable[DescriptorProto]) -> None:
        for message in messages:
            self._retype(message.nested_type)
            for field in message.field:
                opaque = field.label == field.LABEL_REPEATED and field.type_name in self._opaque
                if opaque or field.type == field.TYPE_STRING:
                    field.type = FieldDescriptorProto.TYPE_BYTES
                    field.ClearField("type_name")


FULL = Messages()
"""Every field parsed. protobuf refuses an attribute of about 30 nested maps or 45 nested arrays."""

SHALLOW = Messages(opaque=["common.v1.KeyValue", "common.v1.AnyValue"])
"""Attributes and array elements left as bytes, so that no nesting is too deep to parse."""

TracesRequest = FULL.requests[Signal.TRACES]
Span = FULL["trace.v1.Span"]
KeyValue = FULL["common.v1.KeyValue"]
AnyValue = FULL["common.v1.AnyValue"]
