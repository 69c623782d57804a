"""`gapline serve`."""

import click

from gapline.cli.options import Layers, protocol_option, setting, with_layers


@click.command("serve")
@setting(
    "--to", "export.to", once=True, metavar="DEST", help="A URL, or a path for OTLP/JSON lines."
)
@protocol_option
@setting("--grpc", "receivers.grpc", metavar="HOST:PORT", help="Default 127.0.0.1:4317, or off.")
@setting("--http", "receivers.http", metavar="HOST:PORT", help="Default 127.0.0.1:4318, or off.")
@setting("--admin", "receivers.admin", metavar="HOST:PORT", help="Default 127.0.0.1:13133, or off.")
@setting("--state-dir", "spool.state_dir", metavar="DIR", help="Default ./gapline-state.")
@setting(
    "--archive",
    "archive.to",
    once=True,
    metavar="DEST",
    help="Also keep everything, prompts included, in a folder or a bucket.",
)
@setting("--dry-run", "dry_run", is_flag=True, help="Omit nothing; report what would be omitted.")
@with_layers
def command(layers: Layers) -> None:
    """Receive OTLP, keep each run within its budget, and forward it.

    The settings are read again on SIGHUP, and whenever one of their files changes.
    """
    from gapline.service.logs import log_to_stderr
    from gapline.service.server import serve

    log_to_stderr()
    if not serve(layers.configs, layers.load):
        raise SystemExit(1)
