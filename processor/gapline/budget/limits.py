"""The limits of one run, and which of them a service or scope gets."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from gapline.settings.budget import BudgetSettings, LimitSettings, Override
from gapline.settings.types import KIB

DEFAULT_FRAGMENTS = 256
DEFAULT_RESERVE = 64
DEFAULT_RENEWALS = 3


@dataclass(slots=True)
class ByteLimits:
    ceiling: int  # for spans; the rest is for receipts and stand-ins
    whole: int  # how much leaves whole and at once
    ending: int  # how much is reserved for the ending

    @classmethod
    def of(cls, total: int) -> "ByteLimits":
        margin = min(total // 4, 8 * KIB + total // 64)
        return cls(ceiling=total - margin, whole=total // 2, ending=total // 8)


class Limits:
    def __init__(self, *layers: LimitSettings, exempt: bool = False) -> None:
        def setting(name: str, default: int) -> int:
            values = (getattr(layer, name) for layer in layers)
            return next((value for value in values if value is not None), default)

        self.exempt = exempt
        self.events = setting("events", 0)
        # The last slot belongs to the receipt, or a run that overflows could not say so.
        self.slots = self.events - 1
        self.fragments = setting("fragments", DEFAULT_FRAGMENTS)
        self.reserve = min(setting("reserve", min(DEFAULT_RESERVE, self.events // 2)), self.slots)
        self.renewals = setting("renewals", DEFAULT_RENEWALS)
        self.bytes = ByteLimits.of(total) if (total := setting("bytes", 0)) else None

        self.first_come = self.slots - self.reserve
        self.priority = self.reserve // 2  # for errors and kept events
        self.floor = self.reserve // 3  # for the newest events, however many ancestors there are


class Profiles:
    """A run stores the name of its profile, which still means the same after a restart."""

    def __init__(self, settings: BudgetSettings) -> None:
        self._overrides = settings.overrides
        self._default = Limits(settings)
        self._limits = {
            _name(override): Limits(override, settings, exempt=override.exempt)
            for override in reversed(settings.overrides)
        }

    def choose(self, service: str, scope: str) -> str:
        for override in self._overrides:
            if fnmatchcase(service, override.service) and fnmatchcase(scope, override.scope):
                return _name(override)
        return ""

    def limits(self, profile: str) -> Limits:
        return self._limits.get(profile, self._default)


def _name(override: Override) -> str:
    return f"{override.service}|{override.scope}"
