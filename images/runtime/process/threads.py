"""Sizes thread pools to the container's CPU quota. By default they use the host's core count."""

import os

from .. import MYPY

if MYPY:
    from typing import Mapping, MutableMapping, Optional  # noqa: F401

# OpenBLAS, MKL and CNTK all follow the first.
_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "POCL_MAX_PTHREAD_COUNT")


def quota(root="/sys/fs/cgroup"):
    # type: (str) -> Optional[int]
    """Return the number of cores that `--cpus` allows, rounded up."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2, then 1
        try:
            allowed, period = [float(word) for name in names for word in _read(root + "/" + name).split()]
        except (EnvironmentError, ValueError):
            continue
        return int(-(-allowed // period)) if allowed > 0 else None
    return None


def fit(env, cores):
    # type: (MutableMapping[str, str], int) -> None
    allowed = quota()
    if allowed and allowed < cores:
        for name in _VARIABLES:
            env.setdefault(name, str(allowed))


def compilers(env, root="/sys/fs/cgroup"):
    # type: (Mapping[str, str], str) -> int
    """Return how many compilers may run at once. Each needs a core and 500 MB of the memory limit."""
    from multiprocessing import cpu_count

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cpu_count()
    limits = [16, cores, quota(root) or cores]  # The cap of 16 bounds the memory use if there is no limit.
    if env.get("OMP_NUM_THREADS", "").isdigit():
        limits.append(int(env["OMP_NUM_THREADS"]))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limits.append(int(_read(root + "/" + name)) // 500000000)
        except (EnvironmentError, ValueError):
            continue
    return max(1, min(limits))


def _read(path):
    # type: (str) -> str
    with open(path) as stream:
        return stream.read()
