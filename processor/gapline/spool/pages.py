"""The budget's records in pages: each checkpoint adds pages of those that have changed.

A later page overrides an earlier one. Damage costs a whole page, so a record that has held spans
or unsent receipts gets one to itself.

A record that has not been used for a while is kept in memory in that same form.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Final, cast, final

import msgspec

from gapline.budget.core import Budget
from gapline.budget.limits import Profiles
from gapline.budget.lineage import Lineage
from gapline.budget.outlet import Outlet
from gapline.budget.registry import Packed, Record, Registry, Unpack
from gapline.budget.run import Run
from gapline.budget.snapshot import Packer, Unpacker, unlabelled_lineage

Records = Mapping[bytes, Record | None]

_RECORDS_A_PAGE: Final = 128
_BYTES_A_PAGE: Final = 256 << 10  # A page is copied several times on its way to the disk.
_LINEAGES: Final = 0
_RUNS: Final = 1
# A finished record is packed while it is still in the CPU's cache. Another may soon be used again.
_LATEST_FINISHED: Final = 256
_LATEST_UNFINISHED: Final = 16_384
_ENCODER: Final = msgspec.msgpack.Encoder()


def changed_pages(budget: Budget) -> Iterator[bytes]:
    return _pages(budget, budget.lineages.registry.changes or {}, budget.runs.changes or {})


def all_pages(budget: Budget) -> Iterator[bytes]:
    return _pages(budget, budget.lineages.registry.records, budget.runs.records)


def pack_idle(budget: Budget, *, everything: bool = False) -> None:
    """It changes no decision, so it may be called at any time between the budget's calls."""
    _pack_idle(budget.lineages.registry, _unpack_lineage, everything)
    _pack_idle(budget.runs, partial(_unpack_run, budget.profiles, budget.outlet), everything)


def live_bytes(budget: Budget) -> int:
    """Roughly how much of the pages is not overridden."""
    return budget.lineages.registry.stored_bytes + budget.runs.stored_bytes


def restore(budget: Budget, pages: Iterable[bytes]) -> None:
    latest: list[dict[bytes, tuple[Any, Any]]] = [{}, {}]
    for page in pages:
        of_kind, records, origins = msgspec.msgpack.decode(page)
        for key, values in records.items():
            if values is None:
                latest[of_kind].pop(key, None)
            else:
                latest[of_kind][key] = values, origins
    unpacker = Unpacker(budget.profiles, budget.outlet)
    unpack_run = partial(_unpack_run, budget.profiles, budget.outlet)
    while latest[_LINEAGES]:
        key, (content, origins) = latest[_LINEAGES].popitem()
        lineage = unpacker.lineage(key, msgspec.msgpack.decode(content), origins)
        budget.lineages.restore(lineage)
        _note_restored(budget.lineages.registry, lineage, content, _unpack_lineage)
    while latest[_RUNS]:
        key, (content, origins) = latest[_RUNS].popitem()
        run = unpacker.run(key, msgspec.msgpack.decode(content), origins)
        budget.restore(run)
        _note_restored(budget.runs, run, content, unpack_run)
    budget.resume()


def _pages(budget: Budget, lineages: Records, runs: Records) -> Iterator[bytes]:
    yield from _pages_of(_LINEAGES, budget.lineages.registry, lineages)
    yield from _pages_of(_RUNS, budget.runs, runs)


def _pages_of(of_kind: int, registry: Registry[Any], records: Records) -> Iterator[bytes]:
    shared = _Page(of_kind)
    for key, record in records.items():
        page = _Page(of_kind) if _needs_own_page(record) else shared
        if record is None:
            page.records[key] = None
        else:
            content = page.records[key] = _encode(record, page.packer)
            page.size += len(content)
            registry.note_stored(record, len(key) + len(content))
        if page is not shared or page.is_full():
            yield page.take()
    if shared.records:
        yield shared.take()


def _needs_own_page(record: Record | None) -> bool:
    if isinstance(record, Run):
        return record.has_unfinished_business()
    return isinstance(record, Lineage) and record.held > 0


def _encode(record: Record, packer: Packer) -> bytes:
    if isinstance(record, Packed):
        return record.content
    if isinstance(record, Run):
        return _ENCODER.encode(packer.run(record))
    return _ENCODER.encode(packer.lineage(cast(Lineage, record)))


def _pack_idle(registry: Registry[Any], unpack: Unpack, everything: bool) -> None:
    packer = Packer()  # What can be packed has no origins.
    for group in range(registry.last_group + 1):
        latest = _LATEST_FINISHED if group == registry.last_group else _LATEST_UNFINISHED
        while (record := registry.next_to_pack(group, 0 if everything else latest)) is not None:
            registry.pack(record, _encode(record, packer), unpack)


def _note_restored(registry: Registry[Any], record: Record, content: bytes, unpack: Unpack) -> None:
    registry.note_stored(record, len(record.key) + len(content))
    if record.can_be_packed():
        registry.pack(record, content, unpack)


# Neither refers to the budget, which its packed records would then keep alive for ever.
def _unpack_lineage(key: bytes, content: bytes) -> Lineage:
    return unlabelled_lineage(key, msgspec.msgpack.decode(content))


def _unpack_run(profiles: Profiles, outlet: Outlet, key: bytes, content: bytes) -> Run:
    return Unpacker(profiles, outlet).run(key, msgspec.msgpack.decode(content), [])


@final
class _Page:
    """Each record is encoded on its own, so that one that is overridden need never be decoded."""

    def __init__(self, of_kind: int) -> None:
        self.packer = Packer()
        self.records: dict[bytes, bytes | None] = {}
        self.size = 0
        self._kind = of_kind

    def is_full(self) -> bool:
        return len(self.records) >= _RECORDS_A_PAGE or self.size >= _BYTES_A_PAGE

    def take(self) -> bytes:
        page = _ENCODER.encode((self._kind, self.records, self.packer.origins))
        self.packer, self.records, self.size = Packer(), {}, 0
        return page
