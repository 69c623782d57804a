"""The whole settings file."""

from pathlib import Path

from pydantic import Field

from gapline.settings.budget import BudgetSettings, Rules, RunSettings
from gapline.settings.conventions import Convention
from gapline.settings.export import ExportSettings
from gapline.settings.receivers import ReceiverSettings
from gapline.settings.spool import SpoolSettings
from gapline.settings.types import Duration, Section


class PolicySettings(Section):
    """What decides the fate of a span. It holds no credentials, and the spool stores it."""

    budget: BudgetSettings = BudgetSettings()
    rules: Rules = Rules()
    run: RunSettings = RunSettings()
    conventions: tuple[Convention, ...] = ()
    instance: str | None = Field(default=None, min_length=1, max_length=200)
    dry_run: bool = False


class Settings(PolicySettings):
    receivers: ReceiverSettings = ReceiverSettings()
    export: ExportSettings = ExportSettings()
    spool: SpoolSettings = SpoolSettings()
    receipts: Path | None = None
    drain_timeout: Duration = 20
