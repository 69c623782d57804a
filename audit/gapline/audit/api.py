"""The audit as a function."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from gapline.audit import DEFAULT_THRESHOLD
from gapline.audit.calls import match_calls
from gapline.audit.canonical import write_canonical
from gapline.audit.coverage.assess import Coverage
from gapline.audit.coverage.records import read_records
from gapline.audit.model import Evidence
from gapline.audit.outputs import refuse_to_overwrite, write_file
from gapline.audit.readers import PathLike, read
from gapline.audit.readers.jaeger_query import JaegerQuery
from gapline.audit.report import Report, build_report, why_unusable
from gapline.conventions.table import ConventionTable
from gapline.errors import BadInputError

_SOURCES_IN_AN_ERROR = 3


def audit(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    jaeger: JaegerQuery | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    strict: bool = False,
    canonical: PathLike | None = None,
    records: PathLike | None = None,
    html: PathLike | None = None,
    show_content: bool = False,
    config: PathLike | None = None,
) -> Report:
    """Report on the order, structure and coverage of traces in files, folders, `-` or Jaeger.

    `records` is what the owning systems know, and `config` a settings file with more conventions.
    `canonical` and `html` are files to write. The page holds prompts only with `show_content`.

    Raises BadInputError when there is nothing to audit, so that a wrong file cannot look sound.
    """
    inputs = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    table = _table(config)
    owned = None if records is None else read_records(Path(records))
    with read(inputs, jaeger) as evidence:
        _require_events(evidence)
        used = [source.name for source in evidence.sources if source.format]
        for output in filter(None, (canonical, html)):
            refuse_to_overwrite(output, [*inputs, *used, *filter(None, (records, config))])
        if canonical is not None:
            write_canonical(evidence.runs, Path(canonical))
        calls = [match_calls(run.events) for run in evidence.runs]
        coverage = Coverage(evidence, calls, table, owned, show_content)
        report = build_report(evidence, calls, coverage, threshold, strict)
        if html is not None:
            from gapline.audit.html.page import render_page  # only a page needs jinja2

            write_file(Path(html), render_page(report, coverage))
        return report


def _table(config: PathLike | None) -> ConventionTable:
    if config is None:
        return _built_in_table()
    from gapline.settings.load import load_settings

    return ConventionTable(load_settings(Path(config)).conventions)


@cache
def _built_in_table() -> ConventionTable:
    return ConventionTable()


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
