"""How many threads this process should use."""

import os
from contextlib import suppress
from pathlib import Path

from samediff.errors import ArgumentError

# As MPICH, Intel MPI and Open MPI tell it.
_RANKS_ON_THIS_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def thread_count() -> int:
    setting = os.environ.get("SAMEDIFF_NUM_THREADS", "").strip()
    if not setting:
        return _own_cores()
    if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
        raise ArgumentError(f"SAMEDIFF_NUM_THREADS must be from 1 to 1024, not {setting!r}")
    return int(setting)


def _own_cores() -> int:
    """MPI ranks on one host divide their launcher's cores, as their pools would fight for them."""
    told = (os.environ.get(name, "") for name in _RANKS_ON_THIS_HOST)
    ranks = next((int(count) for count in told if count.isdecimal()), 1)
    cores = _usable_cores()
    return max(min(cores, _usable_cores(os.getppid()) // ranks), 1) if ranks > 1 else cores


def _usable_cores(pid: int = 0) -> int:
    """A container may see all cores, but be allowed the time of only a few."""
    cores = len(os.sched_getaffinity(pid)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores or 1, -(-quota // period))
    return cores or 1
