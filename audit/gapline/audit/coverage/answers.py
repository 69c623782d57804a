"""The shapes in which coverage is told, and the wording that all answers share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Status(StrEnum):
    EVIDENCED = "evidenced"
    PARTIAL = "partial"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Answer:
    status: Status
    reason: str
    details: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"status": self.status.value, "reason": self.reason, **self.details}


class Count(NamedTuple):
    """How many the evidence shows, and whether it would have shown any more."""

    seen: int
    exact: bool

    @property
    def value(self) -> int | None:
        return self.seen if self.exact else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def sentences(clauses: Iterable[str | None]) -> str:
    return " ".join(f"{clause[0].upper()}{clause[1:]}." for clause in clauses if clause)
