"""Settings of the state directory."""

from pathlib import Path

from gapline.settings.types import GIB, Duration, Section, Size


class SpoolSettings(Section):
    state_dir: Path = Path("gapline-state")
    max_bytes: Size = GIB
    sync_before_ack: bool = False
    resend_window: Duration = 600
