# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How many cores the process may use, and which."""

from __future__ import annotations

import ctypes
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PINNING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def before_pinning() -> set[int]:
    """The cores that the process had at first, if OpenMP may pin its threads; else none.

    OpenMP pins the thread that loads it, and new threads inherit that. Its places are what it
    found there, so they obey `taskset`.
    """
    is_pinned = any(os.environ.get(name, "").lower() not in ("", "false") for name in _PINNING)
    if not is_pinned or not hasattr(os, "sched_getaffinity"):
        return set()
    cores = os.sched_getaffinity(0)
    for library in {*re.findall(r"(/.*/lib[gi]?omp[^/\n]*)\n", _read(Path("/proc/self/maps")))}:
        with suppress(OSError, AttributeError):
            openmp = ctypes.CDLL(library, os.RTLD_NOLOAD)
            for place in range(openmp.omp_get_num_places()):
                found = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
                openmp.omp_get_place_proc_ids(place, found)
                cores.update(found)
    return cores


def _cgroups(process: Path) -> Iterator[Path]:
    """The folders of the process's control groups for CPU time, and of all their parents."""
    # Version 1 names a hierarchy's controllers. Version 2 has one hierarchy, and names none.
    groups = {
        "cgroup" if controllers else "cgroup2": Path(group)
        for controllers, group in re.findall(r"(?m)^\d+:(.*?):(.*)$", _read(process / "cgroup"))
        if not controllers or "cpu" in controllers.split(",")
    }
    mounts = re.findall(r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (\S+) ", _read(process / "mountinfo"))
    for root, mount, kind in mounts:
        if kind in groups:
            # A container may see its own group alone, at the top of the mount.
            inner = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (mount / each for each in (inner, *inner.parents))


def quotas(process: Path = Path("/proc/self")) -> Iterator[int]:
    """The CPU time that each control group allows, in cores, rounded up."""
    for group in _cgroups(process):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match " ".join(_read(group / file) for file in files).split():
            case [quota, period] if quota.isdecimal():
                yield math.ceil(int(quota) / int(period))


def count() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(before_pinning() or os.sched_getaffinity(0)) if has_affinity else os.cpu_count()
    return min([cores or 1, *quotas()])
