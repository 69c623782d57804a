"""What gapline's own attributes say about a span, in whichever format it was stored."""

from typing import Any, TypedDict

from gapline import marks
from gapline.audit.model import Attributes
from gapline.budget.receipt import receipt_fields


class Marks(TypedDict):
    ordinal: int | None
    stand_in: bool
    receipt: dict[str, Any] | None


def read_marks(name: str, attributes: Attributes) -> Marks:
    return Marks(
        ordinal=as_ordinal(attributes.get(marks.ORDINAL)),
        stand_in=attributes.get(marks.STAND_IN) in (True, "true"),
        receipt=receipt_fields(attributes) if name == marks.RECEIPT_NAME else None,
    )


def run_id_of(attributes: Attributes) -> str | None:
    run_id = attributes.get(marks.RUN_ID)
    return None if run_id is None else str(run_id)


def as_ordinal(value: object) -> int | None:
    # Some back ends store every attribute as text.
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    return value if type(value) is int and value > 0 else None
