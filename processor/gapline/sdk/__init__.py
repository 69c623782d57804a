"""The budget inside a Python application, in the place of `BatchSpanProcessor`.

A span goes from `processor` into a `pipeline`, whose first thread takes it through the budget
(`stage`) to the `outbox`, and whose second hands it to the exporter (`delivery`).
"""

from gapline.sdk.processor import BudgetSpanProcessor
from gapline.sdk.recording import ToolCall, record_action, record_artifact, record_publication

__all__ = [
    "BudgetSpanProcessor",
    "ToolCall",
    "record_action",
    "record_artifact",
    "record_publication",
]
