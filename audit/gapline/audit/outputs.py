"""Writing the audit's files, and never over what it reads."""

import os
from collections.abc import Iterable
from pathlib import Path

from gapline.audit.readers import PathLike
from gapline.errors import BadInputError


def refuse_to_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    for source in inputs:
        if _is_read_from(Path(output), source):
            raise BadInputError(
                f"{output} is among the files being audited, which are never rewritten. "
                "Write it somewhere else."
            )


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    try:
        with path.open("wb") as file:
            file.writelines(chunks)
    except OSError as error:
        raise BadInputError(f"cannot write {path}: {error.strerror}") from None


def _is_read_from(output: Path, source: PathLike) -> bool:
    if source != "-" and os.path.isdir(source):
        # Even a new file would be taken for a trace the next time.
        return output.resolve().is_relative_to(Path(source).resolve())
    try:
        same = os.path.samestat(output.stat(), os.stat(0 if source == "-" else source))
    except OSError:
        return False
    return same and output.is_file()
