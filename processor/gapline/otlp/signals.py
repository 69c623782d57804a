"""The three OTLP signals and where each is served."""

from enum import StrEnum


class Signal(StrEnum):
    TRACES = "traces"
    METRICS = "metrics"
    LOGS = "logs"

    @property
    def http_path(self) -> str:
        return f"/v1/{self}"

    @property
    def grpc_service(self) -> str:
        package = "trace" if self is Signal.TRACES else self.value
        return f"opentelemetry.proto.collector.{package}.v1.{package.title()}Service"
