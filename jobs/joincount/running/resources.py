"""The cores and memory that this process may really use, and what it has used."""

import math
import os
import re
import resource
import sys
from functools import cache


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


@cache
def _cgroup_values(controller: str, name: str, root: str) -> list[list[int]]:
    """The numbers in a control file, for this process's group and each one above it."""
    found = []
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            parts = group.strip("/").split("/")
            for depth in range(len(parts) + 1):
                words = _read("/".join([f"{root}/sys/fs/cgroup", controller, *parts[:depth], name])).split()
                if words and all(word.lstrip("-").isdigit() for word in words):
                    found.append([int(word) for word in words])
    return found


def usable_cores(root: str = "") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _cgroup_values("cpu", "cpu.cfs_quota_us", root)
    periods = _cgroup_values("cpu", "cpu.cfs_period_us", root)
    version_1 = [[quota, period] for (quota,), (period,) in zip(quotas, periods, strict=False)]
    for quota, period in [*_cgroup_values("", "cpu.max", root), *version_1]:
        if quota > 0:
            cores = min(cores, math.ceil(quota / period))
    return cores


def _kilobytes(path: str, field: str) -> int | None:
    found = re.search(rf"^{field}:\s+(\d+) kB", _read(path), re.MULTILINE)
    return int(found[1]) * 1024 if found else None


def usable_memory(root: str = "") -> int:
    """What the whole process may grow to."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    free = _kilobytes(f"{root}/proc/meminfo", "MemAvailable") or physical // 2
    limits = [
        *_cgroup_values("", "memory.max", root),
        *_cgroup_values("memory", "memory.limit_in_bytes", root),
    ]
    return min([free + memory_in_use(), *(limit for (limit,) in limits)])


def memory_in_use() -> int:
    return _kilobytes("/proc/self/status", "VmRSS") or peak_memory()


def peak_memory() -> int:
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _kilobytes("/proc/self/status", "VmHWM") or most
