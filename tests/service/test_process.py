import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the policies are Linux's")
@pytest.mark.parametrize(
    ("given", "taken"), [("SCHED_OTHER", "SCHED_BATCH"), ("SCHED_IDLE", "SCHED_IDLE")]
)
def test_only_the_default_scheduling_policy_is_replaced(given, taken):
    program = f"""
import os
from gapline.service.process import wake_without_preempting
os.sched_setscheduler(0, os.{given}, os.sched_param(0))
wake_without_preempting()
print(os.sched_getscheduler(0))
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) == getattr(os, taken)
