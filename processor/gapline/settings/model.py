"""The whole settings file."""

from pathlib import Path

from gapline.settings.budget import BudgetSettings, Rules, RunSettings
from gapline.settings.spool import SpoolSettings
from gapline.settings.types import Duration, Section


class Settings(Section):
    budget: BudgetSettings = BudgetSettings()
    rules: Rules = Rules()
    run: RunSettings = RunSettings()
    spool: SpoolSettings = SpoolSettings()
    receipts: Path | None = None
    instance: str | None = None
    dry_run: bool = False
    drain_timeout: Duration = 20
