"""Is this trace's order and structure sound? `audit` answers with a report."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gapline.audit.api import audit

__all__ = ["audit"]

# The share of contradicted pairs above which time is no sort key.
DEFAULT_THRESHOLD = 0.01
# The most traces that one search of Jaeger asks for.
DEFAULT_TRACE_LIMIT = 100


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `gapline --help` does not pay for numpy and protobuf.
    if name == "audit":
        from gapline.audit.api import audit

        return audit
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
