"""The name by which a receipt says which gapline wrote it."""

import os
import platform


def new_instance_name() -> str:
    """Random in part, since two budgets on one host must not pass for one."""
    return f"{platform.node()[:63] or 'gapline'}-{os.urandom(4).hex()}"
