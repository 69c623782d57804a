"""What gapline's own attributes say about a span, in whichever format it was stored."""

from typing import Any, TypedDict

from gapline import marks
from gapline.audit.model import Attributes
from gapline.budget.receipt import receipt_fields

_TEXTS = ("runId", "run_id", "trace_id", "instance")


class Marks(TypedDict):
    ordinal: int | None
    stand_in: bool
    receipt: dict[str, Any] | None


def read_marks(name: str, attributes: Attributes) -> Marks:
    return Marks(
        ordinal=as_ordinal(attributes.get(marks.ORDINAL)),
        stand_in=attributes.get(marks.STAND_IN) in (True, "true"),
        receipt=with_whole_counts(receipt_fields(attributes))
        if name == marks.RECEIPT_NAME
        else None,
    )


def run_id_of(attributes: Attributes) -> str | None:
    run_id = attributes.get(marks.RUN_ID)
    return None if run_id is None else str(run_id)


def with_whole_counts(receipt: dict[str, Any]) -> dict[str, Any]:
    return {key: value if key in _TEXTS else _whole_number(value) for key, value in receipt.items()}


def _whole_number(value: object) -> object:
    """Some back ends store every number as text, and others as a float."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_ordinal(value: object) -> int | None:
    value = _whole_number(value)
    return value if type(value) is int and value > 0 else None
