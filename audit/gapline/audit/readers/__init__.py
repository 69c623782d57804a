"""From files, folders, standard input and queries to the runs in them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gapline.audit.model import Evidence, Source
from gapline.audit.readers.jaeger_query import JaegerQuery, read_query
from gapline.audit.readers.records import RecordReader
from gapline.audit.readers.runs import Runs
from gapline.audit.store import Store
from gapline.errors import BadInputError
from gapline.otlp import files

PathLike = str | os.PathLike[str]


@contextmanager
def read(paths: Iterable[PathLike], jaeger: JaegerQuery | None = None) -> Iterator[Evidence]:
    """Read everything, each source by its content. `-` is standard input."""
    with closing(Store()) as store:
        runs = Runs(store)
        sources = []
        for path, named in _files(paths):
            with files.Source(os.fspath(path)) as file:
                sources.append(Source(file.name, named))
                RecordReader(sources[-1], runs).read(file.records())
        if jaeger is not None:
            sources += read_query(jaeger, runs)
        yield runs.evidence(sources)


def _files(paths: Iterable[PathLike]) -> Iterator[tuple[PathLike, bool]]:
    """Each file once, and whether the user named it."""
    seen = set()
    for path in paths:
        is_folder = path != "-" and os.path.isdir(path)
        for file in _in_folder(Path(path)) if is_folder else [path]:
            if (real_path := os.path.realpath(file)) not in seen:
                seen.add(real_path)
                yield file, not is_folder


def _in_folder(folder: Path) -> list[PathLike]:
    def refuse(error: OSError) -> None:
        raise BadInputError(f"cannot read the folder {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return [path for path in sorted(found) if path.is_file()]
