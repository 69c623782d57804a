"""Large captures and other projects' samples, which live beside the checkout when present."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
CAPTURES = SHARED / "captures"
TRACE_CAPTURES = sorted(p for p in CAPTURES.glob("*.otlp.jsonl.gz") if ".logs." not in p.name)

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the sample data is not present")
