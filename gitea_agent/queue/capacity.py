"""Whether this machine has the memory and the disk for one more task."""

import shutil
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil
from django.conf import settings

from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.states import ACTIVE
from gitea_agent.workspace import folders

_GROUPS = Path("/sys/fs/cgroup")


def lacks_memory() -> bool:
    """Those that run may not have begun their builds yet, so each counts again. One task can always run."""
    running = Task.objects.filter(state__in=ACTIVE, holder__startswith=f"{settings.HOST_ID}.").count()
    return running > 0 and free_memory() < (running + 1) * settings.TURN_MEMORY_MB * 10**6


def lacks_disk() -> bool:
    return _disk_reserve_left() < 1


def require_disk() -> None:
    """For running work, which may use half of the reserve."""
    if _disk_reserve_left() < 0.5:
        raise Failure("disk_full")


def free_memory() -> int:
    """Within any limit that systemd or a container sets through cgroup v2."""
    free = [psutil.virtual_memory().available]
    own = _GROUPS / Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
    for group, limit in product((own, *own.parents), ("max", "high")):
        with suppress(OSError, ValueError):  # no such group, or no limit
            most, used = (int((group / f"memory.{name}").read_text()) for name in (limit, "current"))
            counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            free.append(most - used + int(counts["inactive_file"]) + int(counts["active_file"]))
    return min(free)


def _disk_reserve_left() -> float:
    disks = [shutil.disk_usage(folder) for folder in (settings.HOME, folders.root()) if folder.exists()]
    return min(disk.free / max(min(settings.DISK_RESERVE_GB * 10**9, disk.total / 10), 1) for disk in disks)
