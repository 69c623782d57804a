"""`gapline check-config`."""

from pathlib import Path

import click

from gapline.settings.load import load_settings


@click.command("check-config")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Report every mistake in a settings file, without starting anything."""
    load_settings(file)
    click.echo(f"{click.format_filename(file)}: no mistakes found.")
