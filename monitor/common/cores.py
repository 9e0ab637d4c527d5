"""How many cores this process may keep busy."""

import joblib


def usable_cores() -> int:
    """Count the cores of the process's affinity, up to its container's CPU quota, rounded up."""
    return int(joblib.cpu_count())
