"""Everything that is known of one run. It is plain data, so that the spool can store it."""

from gapline.budget.receipt import Reason
from gapline.budget.span import Span
from gapline.budget.table import Record
from gapline.budget.tally import Tally

_TRACE_ID_BYTES = 16
# Longer than a trace id, so that no name can pass for one.
_NAMED = b"run.attributes/v="


class Run(Record):
    """A run rests from when it settles until its next span."""

    profile: str = ""
    seen_at: float = 0
    ordinal: int = 0
    sequence: int = 0

    used: int = 0  # slots spent, less those granted by renewals and to ancestors
    fragments: int = 0  # forwarded or held
    sent_bytes: int = 0
    settled_bytes: int = 0  # spent when it last settled
    is_downstream: bool = False  # an earlier stage has budgeted it
    excused: int = 0  # ancestors already reported for passing the fragment limit

    held: list[Span] = []
    held_slots: int = 0
    held_bytes: int = 0
    priority_used: int = 0
    floor_used: int = 0
    settled_early: bool = False
    renewals: int = 0
    ended_by_top: bool = False  # at a time when it held spans or had losses to report
    ended_by_root: bool = False

    tallies: dict[Reason, Tally] = {}
    upstream_dropped: int = 0
    unresolved: int = 0
    report_at: float = 0
    interims: int = 0

    # Where a receipt hangs.
    anchor_trace: bytes = b""
    anchor: bytes = b""
    anchor_is_top: bool = False
    traces: tuple[bytes, ...] = ()  # of a named run: those it has sent to since it last reported

    @property
    def name(self) -> str | None:
        """The attribute value that names the run, unless the run is a trace."""
        return None if len(self.key) == _TRACE_ID_BYTES else self.key[len(_NAMED) :].decode()


def run_key(trace_id: bytes, run_id: str | None) -> bytes | None:
    """None for a span that belongs to no run, having no valid trace id."""
    if len(trace_id) != _TRACE_ID_BYTES or not any(trace_id):
        return None
    return trace_id if run_id is None else _NAMED + run_id.encode(errors="replace")
