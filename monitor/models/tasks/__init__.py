"""Self-supervised tasks that are trained beside classification.

To add one, subclass `Task` (`base.py`) in a file of its own. List it in `TASKS` below, and in the
`--task` option in `monitor/cli/train.py`.
"""

from collections.abc import Mapping

from monitor.common.errors import MonitorError
from monitor.models.tasks.base import Task
from monitor.models.tasks.byol import Byol
from monitor.models.tasks.moco import MoCoV1, MoCoV2
from monitor.models.tasks.plain import NoTask
from monitor.models.tasks.rotation import Rotation
from monitor.models.tasks.simclr import SimClr

TASKS: Mapping[str, type[Task]] = {
    kind.name: kind for kind in (SimClr, MoCoV1, MoCoV2, Byol, Rotation, NoTask)
}
DEFAULT_TASK = SimClr.name


def find_task(name: str) -> type[Task]:
    if name not in TASKS:
        raise MonitorError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name]
