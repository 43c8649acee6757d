"""The run-time library and the thread pool of this process."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from samediff.compiler.llvm import machine
from samediff.compiler.llvm.library import build_library
from samediff.compiler.llvm.library.pool import RECORD_WORDS, Thread
from samediff.compiler.target import Target
from samediff.errors import ArgumentError
from samediff.runtime import compiling
from samediff.runtime.disk_cache import cached

_EXPORTS = """
    accept compute free_workspace list_clear list_get list_put list_rows list_size new_array
    new_workspace nonzero parallel poll reserve work
"""
_ADDRESS = ctypes.c_void_p
# As MPICH, Intel MPI and Open MPI tell it.
_RANKS_ON_THIS_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of Python's C interface."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def compiled(description: str, target: Target, llvm_text: Callable[[], str]) -> bytes:
    key = f"LLVM {machine.LLVM_VERSION} {target}\n{description}"
    return cached(key, lambda: machine.object_code(llvm_text(), target))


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


class Library:
    def __init__(self) -> None:
        self.threads, target = thread_count(), machine.host()
        names = [f"samediff_{name}" for name in _EXPORTS.split()]
        loaded = machine.link(
            compiled("library", target, lambda: str(build_library(target))), names
        )
        self.addresses: dict[str, int] = loaded
        self.free_workspace = ctypes.PYFUNCTYPE(None, _ADDRESS)(loaded["samediff_free_workspace"])
        self._records = np.zeros((self.threads + 1, RECORD_WORDS), np.int64)
        self.pool = -(-self._records.ctypes.data // 128) * 128
        # The workers run this code and read these records until the process ends.
        python_function("Py_IncRef", None, ctypes.py_object)(self)
        self._start_workers()
        os.register_at_fork(after_in_child=self._start_workers)

    def _start_workers(self) -> None:
        """They never touch Python objects. If one cannot start, callers do its tasks."""
        self._records[:] = 0
        for number in range(1, self.threads):
            address = self.pool + 8 * RECORD_WORDS * number
            record = (ctypes.c_int64 * RECORD_WORDS).from_address(address)
            lock = python_function("PyThread_allocate_lock", _ADDRESS)()
            python_function("PyThread_acquire_lock", ctypes.c_int, _ADDRESS, ctypes.c_int)(lock, 0)
            record[Thread.NUMBER], record[Thread.LOCK] = number, lock
            start = python_function("PyThread_start_new_thread", ctypes.c_ulong, _ADDRESS, _ADDRESS)
            start(self.addresses["samediff_work"], address)


def library() -> Library:
    with compiling.lock:
        return _the_library()


_the_library = cache(Library)
