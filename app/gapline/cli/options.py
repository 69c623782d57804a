"""Flags that set a key of the settings, and the ones that `serve` and `apply` share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from gapline.settings.model import Settings

Callback = Callable[..., Any]

_GIVEN = "gapline.flags"


def setting(
    flag: str, key: str, *, once: bool = False, **attributes: Any
) -> Callable[[Callback], Callback]:
    """A flag that overrides the dotted `key`. The settings model checks its value.

    The last of several counts, except that with `once` a second is an error.
    """

    def remember(context: click.Context, option: click.Parameter, value: Any) -> None:
        if (
            context.get_parameter_source(option.name or "")
            is click.core.ParameterSource.COMMANDLINE
        ):
            if once and len(value) > 1:
                raise click.UsageError(f"{flag} is given {len(value)} times. Keep one.", context)
            context.meta.setdefault(_GIVEN, []).append((key, flag, value[0] if once else value))

    return click.option(flag, callback=remember, expose_value=False, multiple=once, **attributes)


preset_option = click.option(
    "--preset",
    "presets",
    multiple=True,
    metavar="NAME",
    help="codex, langfuse, langsmith, phoenix or tempo. May be repeated.",
)
protocol_option = setting(
    "--protocol", "export.protocol", metavar="NAME", help="grpc, http/protobuf or http/json."
)

_SHARED = (
    preset_option,
    click.option(
        "--config",
        "configs",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="YAML settings, over the presets. A later file beats it, and so do flags.",
    ),
    setting("--events", "budget.events", metavar="N", help="Most events that leave per run."),
    setting("--fragments", "budget.fragments", metavar="N", help="Most fragments among them."),
    setting("--reserve", "budget.reserve", metavar="N", help="Events kept for the run's ending."),
    setting("--opening", "budget.opening", metavar="N", help="Detail that may leave undelayed."),
    setting("--bytes", "budget.bytes", metavar="SIZE", help="Most bytes per run, such as 5MB."),
    setting("--value-bytes", "budget.value_bytes", metavar="SIZE", help="Most bytes per value."),
    setting(
        "--history",
        "budget.history",
        metavar="whole|once",
        help="once: send what a run repeats as a reference.",
    ),
    setting(
        "--log-fragments",
        "logs.fragments",
        metavar="N|off",
        help="Most fragments among a run's log records. off: relay all logs.",
    ),
    setting("--log-events", "logs.events", metavar="N", help="Most log records per run."),
    setting("--receipts", "receipts", metavar="FILE", help="Also write receipts as JSON lines."),
)


@dataclass(frozen=True)
class Layers:
    """What the shared flags gave: presets, files, and the key, flag and value of each `setting`."""

    presets: tuple[str, ...]
    configs: tuple[Path, ...]
    flags: tuple[tuple[str, str, Any], ...]

    def load(self) -> "Settings":
        from gapline.settings.load import load_settings  # --help need not wait for pydantic.

        overrides = {key: value for key, _, value in self.flags}
        sources = {key: flag for key, flag, _ in self.flags}
        return load_settings(self.configs, overrides, sources, self.presets)


def with_layers(command: Callback) -> Callback:
    """Add the shared flags, and pass `layers`."""

    @wraps(command)
    def run(presets: tuple[str, ...], configs: tuple[Path, ...], **arguments: Any) -> Any:
        flags = click.get_current_context().meta.get(_GIVEN, [])
        return command(layers=Layers(presets, configs, tuple(flags)), **arguments)

    decorated: Callback = run
    for option in reversed(_SHARED):
        decorated = option(decorated)
    return decorated


def with_settings(command: Callback) -> Callback:
    """Add the shared flags, and pass the `settings` that they come to."""

    @wraps(command)
    def load_and_run(layers: Layers, **arguments: Any) -> Any:
        return command(settings=layers.load(), **arguments)

    return with_layers(load_and_run)
