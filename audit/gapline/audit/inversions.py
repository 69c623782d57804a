"""Counting the pairs whose timestamps contradict their arrival."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gapline.audit.times import Time

Indices = NDArray[np.int64]


def time_ranks(times: Sequence[Time]) -> Indices:
    """Each item's place in time order. Equal times keep their order, so they contradict nothing."""
    try:
        rough = np.array(times, dtype=np.int64 if set(map(type, times)) == {int} else np.float64)
    except OverflowError:
        rough = np.zeros(len(times))
    order = np.argsort(rough, kind="stable")
    # Rounding never swaps two times, but it can make them equal. Only those need a closer look.
    in_order = rough[order]
    tied = np.zeros(len(times), dtype=bool)
    tied[1:] = in_order[1:] == in_order[:-1]
    tied[:-1] |= tied[1:]
    order[tied] = sorted(order[tied].tolist(), key=times.__getitem__)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


def count_inversions(ranks: Indices) -> int:
    """The pairs out of order in a permutation of 0 to n-1, in O(n log n) whatever its shape.

    This is a radix sort from the highest bit down. Within a group of ranks that agree on all higher
    bits, each rank with a 0 in the current bit is inverted with every 1 before it, and that is
    just how far it moves forward when the group is split. Ranks are dense, so where each group
    starts follows from the ranks themselves.
    """
    values = ranks.astype(np.min_scalar_type(-2 * len(ranks)))
    places = np.arange(len(values), dtype=values.dtype)
    total = 0
    for bit in reversed(range((len(values) - 1).bit_length())):
        is_one = (values >> bit) & 1
        group_start = values >> (bit + 1) << (bit + 1)
        # Half of every earlier group are ones.
        ones_before = np.cumsum(is_one, dtype=values.dtype) - is_one - (group_start >> 1)
        total += int((ones_before * (1 - is_one)).sum(dtype=np.int64))
        split = np.empty_like(values)
        split[np.where(is_one, group_start + (1 << bit) + ones_before, places - ones_before)] = (
            values
        )
        values = split
    return total
