"""The audit as a function."""

import os
from collections.abc import Iterable
from pathlib import Path

from gapline.audit import DEFAULT_THRESHOLD
from gapline.audit.calls import match_calls
from gapline.audit.canonical import write_canonical
from gapline.audit.model import Evidence
from gapline.audit.outputs import refuse_to_overwrite
from gapline.audit.readers import PathLike, read
from gapline.audit.readers.jaeger_query import JaegerQuery
from gapline.audit.report import Report, build_report, why_unusable
from gapline.errors import BadInputError

_SOURCES_IN_AN_ERROR = 3


def audit(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    jaeger: JaegerQuery | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    strict: bool = False,
    canonical: PathLike | None = None,
) -> Report:
    """Report on the order and structure of the traces in files, folders, `-` or a Jaeger query.

    Raises BadInputError when there is nothing to audit, so that a wrong file cannot look sound.
    """
    inputs = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    with read(inputs, jaeger) as evidence:
        _require_events(evidence)
        if canonical is not None:
            used = [source.name for source in evidence.sources if source.format]
            refuse_to_overwrite(canonical, [*inputs, *used])
            write_canonical(evidence.runs, Path(canonical))
        calls = [match_calls(run.events) for run in evidence.runs]
        return build_report(evidence, calls, threshold, strict)


def _require_events(evidence: Evidence) -> None:
    if any(run.events or run.spans for run in evidence.runs):
        return
    causes = [
        f"{source.name}: {'it holds no spans or events' if source.format else why_unusable(source)}"
        for source in evidence.sources[:_SOURCES_IN_AN_ERROR]
    ]
    raise BadInputError(
        f"nothing to audit. {'; '.join(causes) or 'No file was found'}. The audit reads OTLP "
        "traces, event logs, Jaeger's JSON and the Python console exporter's output."
    )
