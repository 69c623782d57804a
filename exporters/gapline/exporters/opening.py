"""Choosing the exporter for a destination. Each is imported only when it is used."""

from collections.abc import Sequence

from gapline.exporters.base import Exporter
from gapline.exporters.destination import Destination, NetworkDestination
from gapline.settings.conventions import Convention


def open_exporter(destination: Destination, conventions: Sequence[Convention] = ()) -> Exporter:
    """Raise SettingsError if a file for traces cannot be opened. No connection is made yet."""
    if isinstance(destination, NetworkDestination):
        if destination.protocol == "grpc":
            from gapline.exporters.otlp_grpc import GrpcExporter

            return GrpcExporter(destination)
        from gapline.exporters.otlp_http import HttpExporter

        return HttpExporter(destination)
    if destination.event_log:
        from gapline.exporters.event_log import EventLogExporter

        return EventLogExporter(destination.path, conventions)
    from gapline.exporters.file import FileExporter

    return FileExporter(destination.path, destination.signal)
