"""Time the audit on OTLP/JSON files, as they are and as ten times as many traces.

python benchmarks/audit_otlp.py FILE...
"""

import re
import resource
import sys
import tempfile
import time
from pathlib import Path

from gapline.audit import audit
from gapline.otlp.files import Source

TRACE_ID = re.compile(rb'("traceId":\s*")[0-9a-fA-F]{2}')


def megabytes_a_second(file: str, copies: int) -> tuple[float, float]:
    """The size in MB, and the MB audited for each CPU second."""
    with tempfile.TemporaryDirectory() as folder:
        for copy in range(copies):
            with Source(file) as source, Path(folder, f"{copy}.jsonl").open("wb") as out:
                for record in source.records():
                    out.write(TRACE_ID.sub(rb"\g<1>%02x" % copy, record.data) + b"\n")
        size = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
        started = time.process_time()
        audit(folder)
        return size, size / (time.process_time() - started)


def main() -> None:
    print(f"{'file':<44}{'MB':>7}{'MB/s':>7}{'x10 MB/s':>10}{'peak MiB so far':>17}")
    for file in sys.argv[1:]:
        size, once = megabytes_a_second(file, 1)
        _, tenfold = megabytes_a_second(file, 10)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak >>= 20 if sys.platform == "darwin" else 10
        print(f"{Path(file).name:<44}{size:>7.1f}{once:>7.0f}{tenfold:>10.0f}{peak:>17}")


if __name__ == "__main__":
    main()
