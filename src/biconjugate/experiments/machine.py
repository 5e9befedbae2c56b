"""How many workers this process can really keep busy, inside a container or a cluster's job."""

import math
import os
from pathlib import Path

import psutil

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.settings import whole_number

MAX_WORKERS = 1024
_CGROUPS = Path("/sys/fs/cgroup")


def count_workers(asked: int | None, bytes_each: int) -> int:
    """Return the number asked for, or else as many as processors and memory allow."""
    limits = [int(words[0]) for words in _cgroup_limits("memory.max")]
    memory = min([psutil.virtual_memory().available, *limits])
    fitting = memory // max(bytes_each, 1)
    if asked is None:
        workers = max(1, min(_processors(), fitting))
    else:
        workers = whole_number("workers", asked, 1, MAX_WORKERS)
    if workers > fitting:
        advice = f"Use at most {fitting} workers" if fitting else "Use a smaller buffer_size"
        raise InputError(
            f"{workers} workers × {bytes_each / 1e9:,.1f} GB for a run is more than the "
            f"{memory / 1e9:,.1f} GB of free memory. {advice}."
        )
    return workers


def _processors() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    return min([allowed or 1, *quotas])


def _cgroup_limits(name: str) -> list[list[str]]:
    """Return the limits that Linux sets on this process's control group and on its parents."""
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return []
    group = Path(membership.read_text().rpartition(":")[2].strip().lstrip("/"))
    files = [_CGROUPS / folder / name for folder in (group, *group.parents)]
    limits = [file.read_text().split() for file in files if file.exists()]
    return [words for words in limits if words[0] != "max"]
