"""Integers that stand for short texts, as keys of a hash table."""

from typing import Final

from librt.strings import read_u64_be, read_u64_le
from mypy_extensions import i64, u64

_ODD: Final[u64] = 0x9E3779B97F4A7C15
_ALL_BITS: Final[u64] = 0xFFFFFFFFFFFFFFFF


def fingerprint(data: bytes, start: i64, end: i64) -> i64:
    """A key for a short text. It is stored, so it must never change."""
    state = _stir(0, u64(end - start))
    for at in range(start, end - 8, 8):
        state = _stir(state, read_u64_le(data, at))
    return i64(_stir(state, last_word(data, start, end)) >> 2)


def last_word(data: bytes, start: i64, end: i64) -> u64:
    """A number for a text's last eight bytes, or for all of a shorter one."""
    if end - start >= 8:
        return read_u64_le(data, end - 8)
    word = read_u64_be(data, end - 8) if end >= 8 else u64(int.from_bytes(data[:end]))
    return word & (u64(1) << u64(8 * (end - start))) - 1


def spread(word: u64, bits: u64) -> i64:
    """A number of so many bits that depends on all of the word's."""
    return i64((word * _ODD & _ALL_BITS) >> 64 - bits)


def fingerprint_of(text: bytes) -> i64:
    return fingerprint(text, 0, len(text))


def combine(first: i64, second: i64) -> i64:
    """One key for two that are not negative, in this order."""
    return i64(_stir(_stir(0, u64(first)), u64(second)) >> 2)


def _stir(state: u64, word: u64) -> u64:
    # The mask makes Python's integers wrap as the compiled ones do.
    state = (state ^ word) * _ODD & _ALL_BITS
    return state ^ state >> 29
