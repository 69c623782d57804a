"""`gapline send`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gapline.cli.inputs import BAD_RECORDS_SHOWN, files_argument, read_with_progress
from gapline.cli.options import Layers, protocol_option, setting, with_layers
from gapline.cli.tenant import load_for, tenant_option
from gapline.errors import BadInputError, GaplineError, SettingsError
from gapline.exporters.destination import Destination, NetworkDestination
from gapline.exporters.file import FileExporter
from gapline.exporters.opening import open_exporter
from gapline.exporters.route_notes import by_route
from gapline.exporters.tenants import destinations_of
from gapline.exporters.upload import Upload
from gapline.otlp.files import BadRecord
from gapline.otlp.signals import Signal
from gapline.otlp.split import halve
from gapline.service.logs import log_to_stderr
from gapline.settings.export import is_stream
from gapline.settings.model import Settings
from gapline.settings.routing import check_values, headers_of

_ITEMS = {Signal.TRACES: "spans", Signal.METRICS: "metrics", Signal.LOGS: "log records"}
_ABOUT_BUDGETS = {
    *("events", "fragments", "reserve", "opening", "receipts"),
    *("bytes", "value_bytes", "history", "log_fragments", "log_events"),
}


@click.command("send")
@files_argument
@setting("--to", "export.to", once=True, metavar="URL", help="The back end.")
@protocol_option
@setting(
    "--timeout",
    "drain_timeout",
    metavar="TIME",
    help="Stop when nothing is accepted for this long. Default 20s.",
)
@click.option(
    "--unsent",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="A new file for whatever the back end does not take.",
)
@tenant_option
@with_layers
def command(layers: Layers, tenant: str, files: Sequence[Path], unsent: Path | None) -> None:
    """Send OTLP files as they are, with the exporter and retry of serve. - reads standard input."""
    log_to_stderr()
    whole = load_for(tenant, layers)
    settings, destinations = whole.of_tenant(tenant), destinations_of(whole, tenant, os.environ)
    with ExitStack() as opened:
        uploads = _open_uploads(settings, destinations, unsent, opened)
        try:
            unreadable = _send(files, uploads, settings.receivers.pass_headers)
        except OSError as error:
            raise GaplineError(f"cannot write to {error.filename}: {error.strerror}") from None
        finally:
            is_complete = _report(uploads, unsent)
    if unreadable:
        raise BadInputError(f"{unreadable:,} records could not be read, and were not sent")
    if not any(upload.items for upload in uploads.values()):
        raise BadInputError("no span, metric or log record was found, so nothing was sent")
    if not is_complete:
        raise SystemExit(1)


# Nothing is budgeted here, so those of the shared flags would only mislead.
command.params = [each for each in command.params if each.name not in _ABOUT_BUDGETS]


def _open_uploads(
    settings: Settings,
    destinations: Mapping[Signal, Destination],
    unsent: Path | None,
    opened: ExitStack,
) -> dict[Signal, Upload]:
    if not any(isinstance(to, NetworkDestination) for to in destinations.values()):
        raise SettingsError("send needs the URL of a back end. Name it with --to.")
    if (
        unsent
        and not is_stream(unsent)
        and (unsent.exists() or not os.access(unsent.parent, os.W_OK))
    ):
        raise SettingsError(f"cannot create {unsent}. Name a new file in a writable folder.")

    @cache
    def open_file(path: Path, signal: Signal) -> FileExporter:
        return opened.enter_context(closing(FileExporter(path, signal)))

    def keep(signal: Signal, request: bytes) -> None:
        try:
            if unsent:
                open_file(unsent, signal).send(request)
        except BadInputError as error:
            if not (halves := halve(request)):
                click.echo(f"One of the {_ITEMS[signal]} is only in the input: {error}", err=True)
            for half in halves:
                keep(signal, half)

    scratch = Path(opened.enter_context(TemporaryDirectory(prefix="gapline-send-")))
    return {
        signal: Upload(
            opened.enter_context(closing(open_exporter(to))),
            signal,
            settings,
            scratch / signal,
            partial(keep, signal),
        )
        for signal, to in destinations.items()
        if isinstance(to, NetworkDestination)
    }


def _send(
    files: Sequence[Path], uploads: Mapping[Signal, Upload], pass_headers: Sequence[str]
) -> int:
    """Gives the number of records that could not be used."""
    unreadable = 0
    for name, record in read_with_progress(files):
        try:
            if isinstance(record, BadRecord):
                raise BadInputError(record.cause)
            if record.signal not in uploads:
                raise BadInputError(f"no back end is named for {record.signal}. Use --to")
            parts = [(part, _allowed(route, pass_headers)) for part, route in by_route(record.data)]
        except BadInputError as error:
            if (unreadable := unreadable + 1) <= BAD_RECORDS_SHOWN:
                click.echo(f"{name}, line {record.line}: {error}", err=True)
        else:
            for part, route in parts:
                uploads[record.signal].add(part, route)
    for upload in uploads.values():
        upload.finish()
    return unreadable


def _allowed(route: str, pass_headers: Sequence[str]) -> str:
    """A file may name any header. Leaving one out would put its spans in the wrong place."""
    headers = headers_of(route)
    if unlisted := headers.keys() - set(pass_headers):
        raise BadInputError(
            f"it needs the header {min(unlisted)[:80]!r}, which receivers.pass_headers does not "
            "list. Give the --config file of the gapline that set it aside"
        )
    check_values(headers)
    return route


def _report(uploads: Mapping[Signal, Upload], unsent: Path | None) -> bool:
    """Say what arrived. True if everything did."""
    is_complete = True
    for signal, upload in uploads.items():
        counters = upload.retry.counters
        line = f"Sent {counters.sent_items:,} of {upload.items:,} {_ITEMS[signal]}."
        if rejected := counters.partially_rejected_items:
            line += f" The back end rejected {rejected:,} without saying which."
        if upload.kept_items:
            line += f" {upload.kept_items:,} " + (
                f"are in {unsent}." if unsent else "were not taken: --unsent FILE would keep them."
            )
        if upload.items:
            click.echo(line, err=unsent is not None and is_stream(unsent))
        is_complete &= counters.sent_items == upload.items
    return is_complete
