"""Settings of the process itself that suit a proxy of large, short-lived buffers."""

import contextlib
import ctypes
import gc
import os
import platform
import resource
import sys

from gapline.settings.types import MIB

_FILES_WANTED = 8192
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def allow_more_files() -> None:
    # The usual soft limit of 1,024 files would let connections starve the spool of descriptors.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _FILES_WANTED:
        allowed = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def wake_without_preempting() -> None:
    """Call it before any thread starts. A policy that the operator has chosen stays.

    A request passes through several threads. By default each one that wakes interrupts the last.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Some sandboxes refuse.
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def tune_memory() -> None:
    # What exists at start-up stays, so the collector need never walk it again.
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # By default each large buffer is mapped afresh, and faulting its pages in costs more than
        # all the copying. One arena lets a thread reuse what another has freed.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 64 * MIB)
        mallopt(_M_ARENA_MAX, 1)
