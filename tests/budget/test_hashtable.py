"""The table of integers, and the fingerprints that are stored in it."""

import random

import pytest

from gapline.fingerprints import fingerprint, fingerprint_of
from gapline.hashtable import ABSENT, HashTable


@pytest.mark.parametrize("step", [1, -1, 1 << 31, 1 << 48])
def test_a_hash_table_finds_keys_that_differ_in_few_bits(step):
    table = HashTable(2)
    assert [table.add(n * step) for n in range(0, 6000, 2)] == list(range(3000))
    assert [table.find(n * step) for n in range(6000)] == [
        ABSENT if n % 2 else n // 2 for n in range(6000)
    ]


@pytest.mark.parametrize("keys", [5, 9, 40, 3000])
def test_find_or_add_numbers_keys_as_a_dict_does_also_after_the_rows_were_taken(keys):
    table, chance = HashTable(3), random.Random(keys)
    for _ in range(2):
        rows = {}
        for key in chance.choices(range(-keys, 0), k=4 * keys):
            assert table.find_or_add(key) == rows.setdefault(key, len(rows))
        taken = table.take()
        assert {key: taken.find(key) for key in rows} == rows
        assert {table.find(key) for key in rows} == {ABSENT}


@pytest.mark.parametrize(
    ("size", "stored"),
    [
        (0, 0),
        (1, 992048097475279358),
        (7, 3443355023882571821),
        (8, 168722665288556168),
        (9, 3909308696468249485),
        (16, 2041151277836504803),
        (25, 2200713606820654013),
    ],
)
def test_a_fingerprint_is_what_state_directories_hold_wherever_its_text_lies(size, stored):
    text = b"execute_tool read_file at once"[:size]
    assert fingerprint_of(text) == stored
    for before in range(10):
        assert fingerprint(b"\xff" * before + text + b"\xff", before, before + size) == stored
