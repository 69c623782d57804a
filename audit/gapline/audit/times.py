"""Timestamps as exact numbers. A float cannot tell today's nanoseconds apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache
from typing import Any

NANOS_PER_SECOND = 10**9

Time = int | Decimal

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT = Context(prec=MAX_PREC)
_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?", re.ASCII)
_FRACTION = re.compile(r"(.*\d\d:?\d\d:?\d\d)[.,](\d{1,40})(.*)", re.ASCII)
# Unix time in seconds stays below the first until the year 5138, and so on for each finer unit.
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3))


class UnknownTimeError(ValueError):
    """A timestamp is absent or unreadable."""

    def __init__(self, index: int, value: object) -> None:
        found = "no timestamp" if value is None else f"the unreadable timestamp {value!r:.60}"
        super().__init__(f"arrival {index} has {found}")


@dataclass(frozen=True, slots=True)
class Timeline:
    times: Sequence[Time]
    nanos_per_unit: int


def timeline(stamps: Sequence[Any]) -> Timeline:
    """Put numbers and ISO times on one scale."""
    if {int, Decimal}.issuperset(map(type, stamps)):
        return Timeline(stamps, _nanos_per_unit(stamps))
    try:
        return Timeline(list(map(iso_nanos, stamps)), 1)
    except (TypeError, ValueError):
        return _mixed_timeline(stamps)


def iso_nanos(text: str) -> Time:
    """Unix nanoseconds of an ISO 8601 time. One without a zone is taken as UTC."""
    # The usual spelling, without a pattern: logs hold millions of these.
    if text[19:20] == ".":
        zone = text[20:].lstrip("0123456789")
        digits = text[20 : len(text) - len(zone)]
        if len(digits) <= 9:
            return _whole_nanos(text[:19] + zone) + int(digits.ljust(9, "0"))
    if match := _FRACTION.fullmatch(text):
        seconds, digits, zone = match.groups()
        return _EXACT.add(_whole_nanos(seconds + zone), Decimal(f"0.{digits}e9"))
    return _whole_nanos(text)


@lru_cache(maxsize=4096)
def _whole_nanos(text: str) -> int:
    if _NUMBER.fullmatch(text):  # `fromisoformat` would take some of these for dates
        raise ValueError(text)
    moment = datetime.fromisoformat(text.upper().replace(" ", "T", 1).replace(" ", ""))
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def _mixed_timeline(stamps: Sequence[Any]) -> Timeline:
    times: list[Time] = []
    numeric: list[int] = []
    for index, stamp in enumerate(stamps):
        if isinstance(stamp, str) and not _NUMBER.fullmatch(stamp := stamp.strip()):
            try:
                times.append(iso_nanos(stamp))
            except ValueError:
                raise UnknownTimeError(index, stamp) from None
        elif type(stamp) in (int, Decimal, str):
            numeric.append(index)
            times.append(Decimal(stamp))
        else:
            raise UnknownTimeError(index, stamp)
    scale = _nanos_per_unit([times[index] for index in numeric])
    for index in numeric:
        times[index] = _EXACT.multiply(times[index], scale)
    return Timeline(times, 1)


def _nanos_per_unit(numbers: Sequence[Time]) -> int:
    """One unit for all of a run's numbers, so that guessing it wrongly cannot reorder them."""
    typical = numbers[len(numbers) // 2] if numbers else 0
    return next((nanos for limit, nanos in _UNITS if typical < limit), 1)
