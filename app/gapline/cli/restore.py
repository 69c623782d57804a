"""`gapline restore`."""

import os
from dataclasses import replace
from pathlib import Path

import click

from gapline.cli.options import Layers, protocol_option, setting, with_layers
from gapline.cli.tenant import load_for, tenant_option

_ABOUT_RESTORING = {
    *("run", "archive", "output", "to", "protocol", "timeout"),
    *("tenant", "presets", "configs"),
}


@click.command("restore")
@click.argument("run")
@setting(
    "--archive", "archive.to", once=True, metavar="DEST", help="The folder or bucket that has it."
)
@click.option(
    "-o",
    "--output",
    metavar="OUTPUT",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="OTLP/JSON lines, or - for standard output. End it in .gz, or in .binpb for protobuf.",
)
@click.option("--to", metavar="URL", help="Or send a copy, under new ids, to this back end.")
@protocol_option
@setting(
    "--timeout",
    "drain_timeout",
    metavar="TIME",
    help="Stop when the back end accepts nothing for this long. Default 20s.",
)
@tenant_option
@with_layers
def command(layers: Layers, tenant: str, run: str, output: Path | None, to: str | None) -> None:
    """Get a whole run back from the archive. RUN is a trace id, or the name of a run.

    Exits 1 if part of it is or may be missing, and 2 if nothing of it can be had.
    """
    from gapline.archive.restore import Archive

    whole = load_for(tenant, replace(layers, flags=(*layers.flags, ("export.to", "--to", to))))
    settings = whole.of_tenant(tenant)
    if settings.archive.to is None:
        raise click.UsageError("Name the archive with --archive DEST.")
    # A settings file's `export.to` is not enough: a copy counts in the back end's costs.
    if (output and to) or not (output or to or settings.vendor):
        raise click.UsageError("Give either -o OUTPUT, or --to URL to send a copy.")
    with Archive(settings.archive.to, settings.archive.variables) as archive:
        restored = archive.restore(run)
        if output:
            from gapline.restore.to_file import write

            lines, is_whole = write(restored, output), True
        else:
            from gapline.exporters.tenants import destinations_of
            from gapline.restore.to_back_end import send
            from gapline.service.logs import log_to_stderr

            log_to_stderr()
            lines, is_whole = send(restored, settings, destinations_of(whole, tenant, os.environ))
    click.echo("\n".join(lines), err=str(output) == "-")
    for doubt in restored.doubts:
        click.echo(doubt, err=True)
    if restored.doubts or not is_whole:
        raise SystemExit(1)


# Nothing is budgeted here, so most of the shared flags would only mislead.
command.params = [each for each in command.params if each.name in _ABOUT_RESTORING]
