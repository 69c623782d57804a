"""Compiles the code that runs for every span with mypyc, when a wheel is built.

Where that cannot be done, the wheel holds the same source alone. GAPLINE_COMPILE=required makes
that an error, and GAPLINE_COMPILE=no skips the attempt. An editable install is never compiled,
since a compiled module would hide edits to its source.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILED = (
    "fingerprints.py",
    "hashtable.py",
    "apply/counts.py",
    "audit/coverage/content.py",
    "audit/coverage/messages.py",
    "audit/inversions.py",
    "budget/*.py",
    "content/*.py",
    "conventions/kind.py",
    "conventions/places.py",
    "conventions/turns.py",
    "history/*.py",
    "otlp/framing.py",
    "otlp/json/encoding.py",
    "otlp/json/layout.py",
    "otlp/json/scalars.py",
    "otlp/json/write.py",
    "otlp/values.py",
    "plan/noise.py",
    "plan/totals.py",
    "sdk/log_reading.py",
    "sdk/opening.py",
    "sdk/reading.py",
    "spool/held.py",
    "spool/pages.py",
    "wire/*.py",
)
# mypyc cannot compile a msgspec struct, and what is done once a receipt would gain nothing.
NOT_COMPILED = ("__init__.py", "receipt.py", "references.py", "summary.py", "usage_span.py")

SETUP = """
import os, sys
from mypyc.build import mypycify
from setuptools import setup

options = ["--explicit-package-bases", "--ignore-missing-imports", "--follow-imports=silent"]
# Compiled apart, mypyc's error handling is not inlined into each loop that might need it.
settings = {"group_name": "gapline.native", "debug_level": "0", "include_runtime_files": False}
modules = mypycify([*options, *sys.argv[1:]], **settings)
for module in modules if os.name == "posix" else ():
    module.extra_compile_args += [
        # The walk is many small methods. Inlining them halves its time.
        "-finline-limit=1500",
        "--param=inline-unit-growth=150",
        "--param=large-function-growth=400",
        "--param=large-function-insns=8000",
        "--param=large-stack-frame-growth=4000",
        # What mypyc marks as unlikely is an exception's path.
        "--param=builtin-expect-probability=100",
    ]
setup(name="gapline", packages=[], ext_modules=modules, script_args="-q build_ext -b lib".split())
"""


class CompileHook(BuildHookInterface):
    _scratch = None

    def initialize(self, version, build_data):
        wanted = os.environ.get("GAPLINE_COMPILE", "")
        if version == "editable" or wanted == "no":
            return
        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        package = folder / "gapline"
        for root in ("processor", "exporters", "audit", "app"):
            shutil.copytree(Path(self.root, root, "gapline"), package, dirs_exist_ok=True)
        sources = [
            str(path.relative_to(folder))
            for pattern in COMPILED
            for path in sorted(package.glob(pattern))
            if path.name not in NOT_COMPILED
        ]
        if subprocess.run([sys.executable, "-c", SETUP, *sources], cwd=folder).returncode:
            if wanted == "required":
                raise RuntimeError("gapline could not be compiled. The cause is above")
            self.app.display_warning(
                "gapline could not be compiled, and will run interpreted: the same results, many "
                "times slower. Install a C compiler and Python's headers, then install it again."
            )
            return
        build_data.update(pure_python=False, infer_tag=True)
        for path in (folder / "lib").rglob("*.*"):
            build_data["force_include"][str(path)] = path.relative_to(folder / "lib").as_posix()

    def finalize(self, version, build_data, artifact_path):
        if self._scratch:
            self._scratch.cleanup()
